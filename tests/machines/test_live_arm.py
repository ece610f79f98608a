"""jitinject installed on an emulated Arm machine, which is booted once for all of these tests.

The emulator is slow, and the clock that takes the samples is not, so the rates are low.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from fixtures import arm_machine, workloads
from fixtures.java_compiler import MAIN, javac_arguments, jdk
from jitinject.machines.aarch64.registers import FOR_PERF
from tests.harness.checks import cli
from tests.harness.judges import hotspot_samples, lacking, need, perf_samples, run
from tests.harness.truth import loads_in

pytestmark = pytest.mark.alone
JAVAC = f"java {MAIN} -source 8 -target 8 -bootclasspath rt.jar -proc:none -nowarn -d classes"
COMMANDS = {
    "javac": f"-F 29 -- {JAVAC} -XDignore.symbol.file src/java/util/regex/Pattern.java",
    "tsc": "-F 39 -- node typescript/bin/tsc --noEmit --lib es5 --typeRoots none small.ts",
    "python": "-F 29 -- python3 -m tabnanny" + " /usr/lib/python3.11/email" * 12,
}
OWN_AND_OUTERMOST = {
    "javac": (r"com\.sun\.tools\.javac\.", rf"{MAIN}.main"),
    "tsc": ("JS:", "node::Start"),
    "python": ("Py_RunMain.*py::.*(tabnanny|tokenize)", "py::_run_module_as_main"),
}
NATIVE = f"""
for how in none standard; do
    gcc -O2 -mbranch-protection=$how calls.c -o $how
    perf record -q -k mono -e cpu-clock:u -F 199 --call-graph dwarf --user-regs={FOR_PERF} \\
        -o $how.data -- ./$how 2
    perf script -i $how.data --ns -F time,ip,dso --no-inline >$how.txt
    jitinject -q --methods -i $how.data -o $how.jit.data
done
"""
FROM_HERE = ["-i", "here/perf.data", "--cache-dir", "here/cache", "-q", "-o"]


@pytest.fixture(scope="module")
def folder(can_record, tmp_path_factory):
    if not arm_machine.ROOT.exists():
        lacking("the Arm machine")
    need("qemu-system-aarch64")
    folder = tmp_path_factory.mktemp("arm")
    arm_machine.with_jitinject(folder)
    javac_arguments(folder, ("java/util/regex/",))
    shutil.copy(Path(jdk("jdk8")).parents[1] / "jre/lib/rt.jar", folder)
    shutil.copytree(Path(need("tsc5")).resolve().parents[1], folder / "typescript")
    (folder / "small.ts").write_text("const sum = [1, 2].reduce((a, b) => a + b, 0);\n")
    shutil.copy(workloads.PROGRAMS / "native/calls.c", folder)
    (folder / "here").mkdir()
    command = workloads.program("jvm", folder / "here", "0.5")
    cli("record", "--cache-dir", "cache", "--", *command, cwd=folder / "here")
    lines = [
        arm_machine.INSTALL,
        NATIVE,
        shlex.join(["jitinject", "flamegraph", *FROM_HERE, "there.folded"]),
    ]
    for name, words in COMMANDS.items():
        lines.append(f"jitinject record -o {name}.data --flamegraph {name}.html {words}")
        lines.append(f"jitinject archive -i {name}.jit.data -o {name}.tar")
    assert arm_machine.run(folder, "\n".join([*lines, "cp -r ~/.cache/jitinject/buildid ."])) == 0
    for name in COMMANDS:
        run("tar", "xf", f"{name}.tar", cwd=folder)
    return folder


def from_archive(folder, name):
    return drawn(folder / name, "-i", "perf.jit.data", "--symfs", "root")


def drawn(folder, *words):
    """Each stack, with its weight."""
    said = cli("flamegraph", *words, "--frames", "all", "-o", "-", cwd=folder).stdout.decode()
    return {stack: int(weight) for stack, weight in re.findall(r"(.*) (\d+)\n", said)}


@pytest.mark.parametrize("name", COMMANDS)
def test_stacks_reach_their_outermost_function(folder, name):
    """Any stack that ends early counts against them, even one of the runtime's own threads."""
    assert (folder / f"{name}.html").read_bytes().startswith(b"<!doctype html>")
    stacks = from_archive(folder, name)
    own, outermost = OWN_AND_OUTERMOST[name]
    counted = {
        one: weight for one, weight in stacks.items() if re.search(rf"{own}|\[stack [uc]", one)
    }
    whole = sum(weight for one, weight in counted.items() if outermost in one)
    print(f"{name}: {whole / sum(counted.values()):.2%} of the stacks are whole")
    assert whole >= 0.98 * sum(counted.values()) > 2e9


@pytest.mark.parametrize("name", COMMANDS)
def test_the_raw_recording_draws_here_as_it_did_there(folder, name):
    def without_kernel(stacks):
        return {re.sub(r";\[?(el0|kernel).*", "", one) for one in stacks}

    here = drawn(
        folder, "-i", f"{name}.data", "--cache-dir", "buildid", "--symfs", folder / name / "root"
    )
    assert without_kernel(here) == without_kernel(from_archive(folder, name))


def test_nodes_compiled_code_is_found_from_its_first_instruction(folder):
    """Baseline code begins alike: it sets two registers, and calls a common prologue."""
    (dump,) = folder.glob("tsc.data.dumps/jit-*.dump")
    heads = [one.code[:32] for one in loads_in(dump) if one.name.startswith("JS:^")]
    calls = {next((at for at in range(3, 32, 4) if one[at] == 0xD6), None) for one in heads}
    assert len(heads) > 20 and None not in calls and len(calls) == 1


def test_a_recording_from_here_draws_the_same_there(folder):
    cli("flamegraph", *FROM_HERE, "here.folded", cwd=folder)
    texts = ((folder / f"{one}.folded").read_text() for one in ("here", "there"))
    here, there = (set(re.findall(r";JavaMain;.*Hot\.\w+", text)) for text in texts)
    assert any("Hot.main;Hot.spin" in one for one in here) and here == there


@pytest.mark.parametrize(
    ("name", "prefix"), [("javac", "com.sun."), ("tsc", "JS:"), ("python", "py::")]
)
def test_every_viewer_names_the_rewritten_recordings(folder, name, prefix, perf, hotspot):
    path, root = folder / name / "perf.jit.data", folder / name / "root"
    options = ["--symfs", root, "--max-stack", "4000"]
    places = ["--sysroot", root, "--debug", root / ".debug", "--max-frames", "4000"]
    by_perf, by_hotspot = (
        {
            (one.tid, one.time): [
                frame.name for frame in one.frames if frame.name.startswith(prefix)
            ]
            for one in samples
        }
        for samples in (
            perf_samples(path, perf, stacks=True, options=options),
            hotspot_samples(path, hotspot, *places),
        )
    )
    assert sum(map(bool, by_perf.values())) > 100 and by_perf == by_hotspot


def native_stacks(folder, signing):
    """As perf prints its own: a caller's address less one."""
    return {
        one.time: [(frame.address - bool(at), frame.file) for at, frame in enumerate(one.frames)]
        for one in perf_samples(folder / f"{signing}.jit.data", stacks=True)
    }


def reaches_start(stack, program):
    """`_start` calls the C library, which calls `main` by way of a second function."""
    files = [os.path.basename(file) for _, file in stack[-4:]]
    return files == [program, "libc.so.6", "libc.so.6", program]


def test_native_stacks_are_those_that_perf_can_finish(folder):
    ours, compared = native_stacks(folder, "none"), 0
    for sample in (folder / "none.txt").read_text().strip().split("\n\n"):
        time = int(re.sub(r"\D", "", sample.partition(":")[0]))
        theirs = [(int(at, 16), file) for at, file in re.findall(r"\t +(\w+) \((.*)\)", sample)]
        if reaches_start(theirs, "none") and all(file[0] == "/" for _, file in theirs):
            assert ours[time] == theirs
            compared += 1
    print(f"{compared} of {len(ours)} native stacks were compared")
    assert compared > 100


@pytest.mark.parametrize("signing", ["none", "standard"])
def test_native_stacks_pass_signals_and_signatures(folder, signing):
    """perf 6.1 gives up at a signature."""
    stacks = native_stacks(folder, signing).values()
    own = [one for one in stacks if any(file == f"/tmp/demo/{signing}" for _, file in one[:-1])]
    assert sum(reaches_start(one, signing) for one in own) > 0.98 * len(own) > 100
    assert sum(any("vdso" in file for _, file in one[1:]) for one in own) > 10
