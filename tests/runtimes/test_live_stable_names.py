"""The stable names of two real runs, which compile the same methods in another order."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from fixtures import workloads
from jitinject import runtimes
from tests.harness.judges import lacking, need
from tests.harness.truth import loads_in

JAVA = {
    "Names.handled",
    "Names.lambda$main$1",
    "Names.lambda$main$2",
    "Names$$Lambda.applyAsInt",
    "java.lang.invoke.LambdaForm$MH.invokeExact_MT",
}


def names_of_a_run(folder, command):
    """Those in the dump, and those in the perf map."""
    began = time.time()
    with subprocess.Popen(list(map(str, command)), cwd=folder) as process:
        pass
    assert process.returncode == 0
    left = [Path(f"/tmp/jit-{process.pid}.dump"), Path(f"/tmp/perf-{process.pid}.map")]
    workloads.move_new(left, folder, began)
    (dump,), perf_map = folder.rglob(f"jit-{process.pid}.dump"), folder / f"perf-{process.pid}.map"
    lines = perf_map.read_text().splitlines() if perf_map.exists() else []
    return [load.name for load in loads_in(dump)], [line.split(" ", 2)[2] for line in lines]


def stable(names):
    written = [name.encode() for name in names]
    writer = runtimes.writer_of_names(written)
    return {writer.stable_name(name).decode() for name in written}


def two_runs(folder, command):
    """For the dump, and for the perf map if there is one: the stable names of each run."""
    runs = names_of_a_run(folder, command), names_of_a_run(folder, [*command, "reordered"])
    return [(stable(one), stable(other)) for one, other in zip(*runs, strict=True) if one]


@pytest.mark.parametrize("jdk", ["jdk8", "system", "jdk-newest"])
def test_javas_generated_classes(tmp_path, jdk):
    java = Path(need("java")) if jdk == "system" else workloads.TOOLS / jdk / "bin/java"
    if not java.exists():
        lacking(jdk)
    workloads.call("javac", "--release=8", "-d", tmp_path, workloads.PROGRAMS / "names/Names.java")
    perf_map = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    each_by_itself = ["-Xbatch", "-XX:CompileCommand=dontinline,Names::*"]
    options = [*each_by_itself, "-XX:+IgnoreUnrecognizedVMOptions", *perf_map, "-cp", tmp_path]
    files = two_runs(tmp_path, workloads.switched_on("jvm", [java, *options, "Names"], tmp_path))
    assert len(files) == (1 if jdk == "jdk8" else 2)
    for first, second in files:
        for names in (first, second):
            assert {name.partition("(")[0] for name in names} >= JAVA
            assert not [one for one in names if re.search(r"0x|\.\d|(Lambda\$|Proxy|ssor)\d", one)]
        generated = re.compile(r"Names|Proxy\.|Accessor\.")
        assert set(filter(generated.search, first)) <= second


@pytest.mark.parametrize(
    ("runtime", "source", "own", "methods"),
    [
        ("node", "names.js", r"(pair|named) .*", {"pair :2:15", "pair :2:29", "named :9:15"}),
        (
            "dotnet",
            "Names.cs",
            r"(?<=Names::)[MA].*",
            {"Main(string[])", "Add(int32)", "Add(float64)"},
        ),
        ("php", "names.php", r"(branchy|\{closure).*", {"branchy", "{closure}$13", "{closure}$14"}),
        ("julia", "names.jl", r"julia::step.*", {"julia::step_2", "julia::step_3"}),
    ],
)
def test_each_method_has_one_name_in_every_tier_and_run(tmp_path, runtime, source, own, methods):
    command = workloads.program(runtime, tmp_path, source=f"names/{source}")
    for runs in two_runs(tmp_path, workloads.switched_on(runtime, command, tmp_path)):
        for names in runs:
            found = [match[0] for name in names if (match := re.search(own, name))]
            assert sorted(one.replace(str(tmp_path / source), "") for one in found) == sorted(
                methods
            )
