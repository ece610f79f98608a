"""Whole stacks of real JVMs, judged by JFR, by perf's own unwinding and by the program's source."""

import functools
import math
import os
import re
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from fixtures import java_compiler, workloads
from fixtures.java_compiler import jdk
from jitinject.profile.building import Builder
from tests.harness import java
from tests.harness.java import is_compiling, line_of, methods_of, stacks_in
from tests.harness.judges import HOTSPOTS, hotspot_samples
from tests.harness.profiles import read
from tests.harness.recording import kinds, record, running
from tests.harness.samply import samply_samples
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")

G1, ZGC = "-XX:+UseG1GC", "-XX:+UseZGC"
JVMS = [
    ("system", G1),
    ("system", ZGC),
    ("jdk-newest", G1),
    ("jdk-newest", ZGC),
    ("jdk8", G1),
    ("jdk27", G1),
]
NOT_INLINED = "-XX:CompileCommand=dontinline,Trials::bottom"
CUT = "[stack cut: copy too short]"
PHASES = (
    "replacedOnStack", "deoptimized", "unloaded", "recursive", "tooDeep", "compressing", "throwing",
    "\N{MATHEMATICAL FRAKTUR CAPITAL U}nusual",
)  # fmt: skip
CALLS = {
    "main": PHASES,
    "deoptimized": ["measure"],
    "measure": ["area", "weigh", "lambda$deoptimized$0"],
    "area": ["spin", "lambda$deoptimized$0"],
    "weigh": ["spin", "weigh"],
    "unloaded": ["runA", "runB"],
    "runA": ["plugin", "PluginA.run"],
    "runB": ["plugin", "PluginB.run"],
    "recursive": ["descend"],
    "descend": ["descend", "bottom"],
    "bottom": ["spin"],
    "tooDeep": ["plunge"],
    "plunge": ["plunge", "spin"],
    "throwing": ["fail"],
    PHASES[-1]: ["spin"],
}
"""Who calls whom in `Trials`, apart from its clock and its constructors."""
SMAP = (
    "SMAP\nPlugin.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Plugin.kt\nPluginKt\n+ 2 Loops.kt\nlib/LoopsKt\n"
)
PAGE = 4096
WITHOUT_TABLE = re.compile("SpinPause|_Copy_|SafeFetch|ac[bsil]_")
"""HotSpot's assembler code, where perf follows the frame pointer and so skips a caller."""
AT_START = {"unfinished-stacks"}
"""Java 25 starts up in a function with a large, unused buffer, at which the copies stop."""
FEW_PACKAGES = ("java/util/regex/", "java/util/stream/")


@pytest.fixture(scope="module")
def trials(can_record, tmp_path_factory):
    """Records `Trials` on a JVM, and returns the method view and the report."""
    classes = tmp_path_factory.mktemp("classes")
    arguments = java.trials(classes, 0.15)
    loop = line_of("plugin's loop")
    java.add_smap(classes, f"{SMAP}*L\n1#1,{loop - 1}:1\n7#2:{loop}\n*E\n".encode())

    @functools.cache
    def recorded(name, collector):
        folder = tmp_path_factory.mktemp("trials")
        command = [jdk(name), collector, "-XX:CompileCommand=quiet", NOT_INLINED, *arguments]
        options = ["--methods", "--no-cache", "-F", "999"]
        if (name, collector) == JVMS[0]:  # perf 7.3 cannot always read what 6.1 has compressed
            options += ["--no-compression-level"]
        report = record(folder, *options, "--", *command)
        return folder / "perf.jit.data", report

    return recorded


def own_methods(frames):
    """Those of `Trials` that `CALLS` speaks of, from the outermost on."""
    names = [name for name in methods_of(frames) if name.startswith(("Trials", "Plugin"))]
    names = [name.rpartition(".")[2] if name.startswith("Trials") else name for name in names]
    return [one for one in names[::-1] if not re.search("begin|hasTime|<|^loadClass", one)]


@pytest.mark.parametrize(("name", "collector"), JVMS)
def test_every_caller_is_the_one_in_the_source(trials, name, collector):
    view, report = trials(name, collector)
    every_stack = stacks_in(view)
    stacks = [(methods, frames) for frames in every_stack if (methods := own_methods(frames))]
    calls = {pair for methods, _ in stacks for pair in pairwise(methods)}
    assert not {(caller, callee) for caller, callee in calls if callee not in CALLS.get(caller, ())}
    assert {("runA", "PluginA.run"), ("runB", "PluginB.run"), ("weigh", "spin")} <= calls

    too_deep = [frames for methods, frames in stacks if methods[0] == "plunge"]
    assert len(too_deep) > 50 and {frames[-1].name for frames in too_deep} == {CUT}
    others = [methods for methods, _ in stacks if methods[0] != "plunge"]
    assert sum(methods[0] == "main" for methods in others) > 0.98 * len(others)
    assert {methods[1] for methods in others if len(methods) > 1} >= set(PHASES) - {"tooDeep"}
    at_the_bottom = (one for one in others if one[1:2] == ["recursive"] and one[-1] == "spin")
    assert {methods.count("descend") for methods in at_the_bottom} == {200}

    in_zlib = [frames for frames in every_stack if re.search("libz(ip)?\\.so", frames[0].file)]
    assert sum("compressing" in own_methods(one) for one in in_zlib) > 0.9 * len(in_zlib) > 50
    assert kinds(report) - AT_START == {"cut-stacks"}


@pytest.mark.parametrize(
    "viewer", [*(partial(hotspot_samples, hotspot=one) for one in HOTSPOTS), samply_samples]
)
def test_other_viewers_show_interpreted_callers(trials, viewer):
    stacks = [[frame.name for frame in one.frames] for one in viewer(trials(*JVMS[0])[0])]
    compressing = [names for names in stacks if "Trials.compressing" in names]
    callers = {names[names.index("Trials.compressing") + 1] for names in compressing}
    assert callers == {"Trials.main"} and len(compressing) > 50


def test_lines_are_those_of_the_calls_and_of_the_smap(trials, hotspot):
    lines = {}
    for sample in hotspot_samples(trials(*JVMS[0])[0], hotspot):
        for callee, caller in pairwise(sample.frames):
            if caller.name == "Trials.main":
                lines.setdefault(callee.name, set()).add(Path(caller.line).name)
        if sample.name == "PluginA.run":
            lines.setdefault(sample.name, []).append(sample.frames[0].line)
    for phase in ("replacedOnStack", "recursive", "throwing"):
        assert lines[f"Trials.{phase}"] == {f"Trials.java:{line_of(f' {phase}();')}"}
    in_loop = [line.endswith("lib/Loops.kt:7") for line in lines["PluginA.run"]]
    assert sum(in_loop) > 0.8 * len(in_loop)


def test_native_stacks_are_those_that_perf_finds(trials):
    """perf has succeeded where it reaches the start of a thread. It names a call's last byte.

    The judge is the newest perf, since 6.1 skips the callers of functions in Debian's libc.
    """

    def in_user_code(sample):
        return [frame for frame in sample.frames if "kernel" not in frame.file]

    view, _ = trials(*JVMS[0])
    ours = {one[:3]: one for one in java.samples_in(view)}
    compared = 0
    for sample in java.samples_in(view.with_name("perf.data"), "perf-newest"):
        theirs = in_user_code(sample)
        is_native = all(frame.file.startswith("/") and ".map" not in frame.file for frame in theirs)
        is_whole = [frame.name for frame in theirs[-2:-1]] == ["start_thread"]
        if is_native and is_whole and not WITHOUT_TABLE.match(theirs[0].name):
            for own, other in zip(in_user_code(ours[sample[:3]]), theirs, strict=True):
                assert own.file == other.file and (own.address - other.address) % PAGE <= 1
            compared += 1
    assert compared > 100


@pytest.fixture(scope="module")
def javac(tmp_path_factory):
    return java_compiler.javac_arguments(tmp_path_factory.mktemp("javac"), FEW_PACKAGES)


def share_reaching_main(stacks):
    assert len(stacks) > 200
    return sum(stack[-1] == f"{java_compiler.MAIN}.main" for stack in stacks) / len(stacks)


@pytest.mark.parametrize(("name", "collector"), [("system", G1), ("jdk-newest", ZGC)])
def test_the_totals_of_the_java_compiler_are_those_of_jfr(javac, tmp_path, name, collector):
    """Chance stays within six standard deviations. The benchmarks have the true differences."""
    compared = java.beside_flight_recorder(jdk(name), [collector, *javac], tmp_path)
    assert not kinds(compared.report) - AT_START
    assert share_reaching_main(compared.all_ours) >= 0.98
    totals = java.totals(compared.ours)
    largest = java.totals(compared.theirs).most_common(40)
    assert len(largest) == 40
    for method, total in largest:
        mean = (total + totals[method]) / 2
        deviation = math.sqrt(2 * mean * (100 - mean) / compared.different_samples)
        assert abs(totals[method] - total) <= 2 + 6 * deviation, method


@pytest.mark.parametrize(("name", "collector"), [("system", ZGC), ("jdk-newest", G1)])
def test_a_jvm_that_nobody_prepared_gets_whole_stacks(tmp_path, name, collector):
    arguments = java_compiler.javac_arguments(tmp_path, java_compiler.SMALL)
    with running([jdk(name), collector, *arguments], 1.5) as process:
        words = ["--methods", "-F", "999", "-p", process.pid, "--", *until_worked(process.pid, 1.5)]
        report = record(tmp_path, *words, env={**os.environ, "JITDUMPDIR": str(tmp_path)})
    frames = stacks_in(tmp_path / "perf.jit.data")
    stacks = list(filter(is_compiling, map(methods_of, frames)))
    assert share_reaching_main(stacks) >= 0.97
    assert kinds(report) == {"inexact-lines"}


@pytest.mark.parametrize("name", ["jdk8", "system", "jdk27"])
@pytest.mark.parametrize("comes_first", [True, False], ids=["ours first", "theirs first"])
def test_methods_keep_their_names_when_another_agent_retransforms_them(tmp_path, name, comes_first):
    workloads.call("javac", "--release", "8", "-d", tmp_path, workloads.PROGRAMS / "Watched.java")
    (tmp_path / "manifest").write_text("Premain-Class: Watched\nCan-Retransform-Classes: true\n")
    classes = [path.name for path in tmp_path.glob("*.class")]
    workloads.call("jar", "cfm", "watched.jar", "manifest", *classes, cwd=tmp_path)
    theirs = "-javaagent:watched.jar"
    command = [jdk(name), "-Xint", *[theirs] * comes_first, "-cp", "watched.jar", "Watched"]
    if not comes_first:
        command = [
            "sh",
            "-c",
            f'JAVA_TOOL_OPTIONS="{theirs} $JAVA_TOOL_OPTIONS" "$@"',
            "sh",
            *command,
        ]
    record(tmp_path, "--methods", "--no-cache", "--", *command)
    stacks = map(methods_of, stacks_in(tmp_path / "perf.jit.data"))
    spinning = [tuple(names[:3]) for names in stacks if names[:1] == ["Watched.spin"]]
    pages = ("Before", "Second", "Fourth")
    assert set(spinning) == {
        ("Watched.spin", f"Watched${one}.serve", "Watched.main") for one in pages
    }


def test_virtual_threads_are_whole_or_warned_of(tmp_path):
    (tmp_path / "Switching.java").write_text(
        """public class Switching {
            public static void main(String[] args) throws Exception {
                Runnable work = () -> { for (int i = 0; i < 1_000_000; i++) Thread.yield(); };
                Thread first = Thread.ofVirtual().start(work);
                Thread.ofVirtual().start(work).join();
                first.join();
            }
        }"""
    )
    newest = Path(jdk("jdk-newest"))
    workloads.call(newest.with_name("javac"), "Switching.java", cwd=tmp_path)
    command = [newest, "-Djdk.virtualThreadScheduler.parallelism=1", "Switching"]
    report = record(tmp_path, "--methods", "-F", "999", "--", *command)
    assert kinds(report) - AT_START == {"virtual-threads", "agent-cost"}
    stacks = stacks_in(tmp_path / "perf.jit.data")
    yielding = [one for one in stacks if "java.lang.VirtualThread.tryYield" in methods_of(one)]
    for frames in yielding:
        is_whole = any(name.startswith("Switching.lambda") for name in methods_of(frames))
        assert is_whole or frames[-1].name.startswith("[stack unfinished")
    assert len(yielding) > 20


def test_python_has_a_method_view_and_a_page_without_perf_script(tmp_path):
    command = workloads.program("cpython", tmp_path, "0.7")
    assert not kinds(record(tmp_path, "--methods", "--", *command))
    stacks = [[frame.name for frame in one] for one in stacks_in(tmp_path / "perf.jit.data")]
    spinning = [names for names in stacks if any(name.startswith("py::spin") for name in names)]
    assert sum(names[-1] == "_start" for names in spinning) > 0.98 * len(spinning) > 50

    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Builder, "from_perf_script")
        profile = read(tmp_path / "perf.data")
    assert any(frame.method.name.startswith("py::spin") for frame in profile.frames)
