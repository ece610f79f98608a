"""Each runtime, live and from its fixture, in each viewer."""

import shutil
from pathlib import Path

import pytest

from fixtures import workloads
from tests.harness.checks import DWARF, assert_perf_names_all, expected, is_spin
from tests.harness.judges import PERFS, UNKNOWN, elflint, in_hotspots, perf_samples, run
from tests.harness.truth import share_right

RECORDINGS = Path(workloads.__file__).with_name("recordings")
# CPython's trampolines are a few instructions long, and so take many samples to hit.
OPTIONS = {"cpython": ("-k", "mono", "-g", "-F", "20000")}


def judge(recording, output, report):
    for perf in PERFS:
        assert_perf_names_all(recording, output, perf)
    for before, after in zip(in_hotspots(recording), in_hotspots(output), strict=True):
        assert share_right(after, expected(recording)[1]) >= 0.999
        pairs = zip(before, after, strict=True)
        builtins = [new.name for old, new in pairs if old.name.startswith("Builtins_")]
        assert UNKNOWN not in builtins
    assert elflint(*Path(report.elf_dir).iterdir()) == ""


@pytest.mark.parametrize("pack", [False, True], ids=["per-method", "packed"])
@pytest.mark.parametrize("runtime", workloads.RUNTIMES)
def test_a_live_recording_is_named_right(recorded, rewritten, runtime, pack):
    recording = recorded(runtime, "1.0", options=OPTIONS.get(runtime, ("-k", "mono", "-g")))
    judge(recording, *rewritten(recording, pack=pack))


@pytest.mark.parametrize("folder", sorted(RECORDINGS.iterdir()), ids=lambda folder: folder.name)
def test_a_fixture_is_named_right(rewritten, folder):
    output, report = rewritten(folder / "perf.data")
    assert report.exact
    judge(folder / "perf.data", output, report)


@pytest.mark.parametrize("runtime", workloads.RUNTIMES)
def test_the_viewers_agree_on_a_method_view(recorded, rewritten, runtime):
    recording = recorded(runtime, "1.0", options=OPTIONS.get(runtime, ("-k", "mono", "-g")))
    output, report = rewritten(recording, methods=True)
    in_view = [one for one in perf_samples(output) if one.frames[0].file.endswith("methods.so")]
    assert len(in_view) == report.named_samples > 0
    names = {(one.tid, one.time): one.name for one in in_view}
    for samples in (perf_samples(output, "perf-newest"), *in_hotspots(output)):
        assert share_right(samples, names) == 1


def test_php_workers_share_an_arena_and_a_dump(recorded, rewritten):
    recording = recorded("php", "0.5", "3")
    output, report = rewritten(recording)
    assert_perf_names_all(recording, output)
    assert len([process for process in report.processes if process.named_samples > 100]) == 4


def test_forked_python_workers_inherit_code(recorded, rewritten):
    output, _ = rewritten(recorded("cpython", "0.5", "2", options=DWARF))
    samples = perf_samples(output, stacks=True)
    in_fib = [s for s in samples if any(frame.name.startswith("py::fib:") for frame in s.frames)]
    assert len({sample.pid for sample in in_fib}) >= 2
    assert len(in_fib) > 0.5 * len(samples)


@pytest.mark.parametrize(
    ("runtime", "switches"),
    [
        ("node", ["--perf-basic-prof"]),
        ("jvm", ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]),
    ],
)
def test_a_perf_map_alone_serves_and_is_then_not_needed(
    can_record, tmp_path, rewritten, runtime, switches
):
    first, *rest = workloads.program(runtime, tmp_path, "1")
    run(
        "perf", "record", "-o", "perf.data", "-N", "-g", "--", first, *switches, *rest, cwd=tmp_path
    )
    before = perf_samples(tmp_path / "perf.data")
    by_the_map = {(one.tid, one.time) for one in before if is_spin(one.name)}
    output, report = rewritten(tmp_path / "perf.data")
    shutil.move(report.processes[0].dumps[0], tmp_path / "gone")
    assert report.named_samples >= len(by_the_map) > 500
    for after in (
        perf_samples(output),
        perf_samples(output, "perf-newest"),
        *in_hotspots(output),
    ):
        assert by_the_map <= {(one.tid, one.time) for one in after if is_spin(one.name)}
