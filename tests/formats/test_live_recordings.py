"""Whatever way perf recorded Node, the names are those of a plain recording."""

import os
import signal
import struct
import subprocess

import pytest

from fixtures import workloads
from tests.harness.checks import assert_perf_names_all, cli, expected, truth_in
from tests.harness.judges import PERFS, need, perf_samples, run
from tests.harness.truth import is_builtin, loads_in, right_names, share_right
from tests.harness.worked import until_worked

WAYS = {
    "compressed": ["-z"],
    "directory": ["--threads"],
    "compressed-directory": ["--threads", "-z"],
    "several-events": ["-e", "cpu-clock", "-e", "page-faults/call-graph=no/"],
    "group": ["-e", "{cpu-clock,page-faults}:S"],
    "buildid-mmap": ["--buildid-mmap"],
    "data": ["-d"],
    "no-call-graph": ["--call-graph", "fp", "-e", "cpu-clock/call-graph=no/"],
}
PRIVILEGED = {"system-wide": ["-a"], "tracepoint": ["-e", "cpu-clock", "-e", "sched:sched_switch"]}
MONO = ("-k", "mono", "-g")


def node(folder, seconds):
    return workloads.switched_on("node", workloads.program("node", folder, seconds), folder)


def assert_names(recording, output, perf, pid=None):
    truth, nothing = truth_in(recording.parent), truth_in(output.parent / "nowhere")
    pid = pid or loads_in(next(recording.parent.glob("jit-*.dump")))[0].pid
    before, after = perf_samples(recording, perf), perf_samples(output, perf)
    assert len(after) == len(before)
    builtins = {one.time for one in after if is_builtin(one)}  # A later piece lacks the binary.
    before = [one for one in before if one.time not in builtins]
    assert share_right(after, right_names(before, lambda p: truth if p == pid else nothing)) == 1


@pytest.mark.parametrize("perf", PERFS)
@pytest.mark.parametrize(
    "way", [*WAYS, *(pytest.param(way, marks=pytest.mark.alone) for way in PRIVILEGED)]
)
def test_each_way_of_recording(request, recorded, rewritten, way, perf):
    if way in PRIVILEGED:
        request.getfixturevalue("as_root")
    recording = recorded("node", "0.3", options=(*MONO, *(WAYS | PRIVILEGED)[way]), perf=perf)
    assert_names(recording, rewritten(recording)[0], perf)


def test_deferred_call_chains(recorded, rewritten):
    options = ("-k", "mono", "--call-graph", "fp,defer")
    recording = recorded("node", "0.3", options=options, perf="perf-newest")
    output, _ = rewritten(recording)
    assert_names(recording, output, "perf-newest")
    stacks = [one.frames for one in perf_samples(output, "perf-newest", stacks=True)]
    in_spin = [frames for frames in stacks if frames and "JS:*spin" in frames[0].name]
    assert in_spin and all(any("Module._load" in f.name for f in frames) for frames in in_spin)


@pytest.mark.parametrize("perf", PERFS)
@pytest.mark.parametrize("more", [[], ["-z"], ["-e", "cpu-clock,sched:sched_switch"]], ids=str)
def test_pipes_in_and_out(as_root, tmp_path, perf, more):
    piped = run(
        perf, "record", "-q", *MONO, *more, "-o", "-", "--", *node(tmp_path, 0.3), cwd=tmp_path
    )
    (tmp_path / "perf.data").write_bytes(piped)
    cli("-i", "-", "-o", "file.data", input=piped, cwd=tmp_path)
    assert_names(tmp_path / "perf.data", tmp_path / "file.data", perf)
    for source in ("perf.data", "file.data"):
        out = cli("-i", source, "-o", "-", cwd=tmp_path).stdout
        assert b"JS:*spin" in run(perf, "report", "-i", "-", "--stdio", input=out)


@pytest.mark.parametrize("perf", PERFS)
def test_compressed_output(recorded, rewritten, perf):
    recording = recorded("node", "1.0")
    output, _ = rewritten(recording, compress=True)
    assert output.stat().st_size < recording.stat().st_size / 2
    assert_perf_names_all(recording, output, perf)


@pytest.mark.parametrize("perf", PERFS)
def test_pieces_whose_marker_is_in_an_earlier_one(can_record, tmp_path, rewritten, perf):
    as_a_child = ["/bin/sh", "-c", '"$@"; true', "sh", *node(tmp_path, 2.5)]
    run(
        perf,
        "record",
        "-o",
        "perf.data",
        "-q",
        "-N",
        *MONO,
        "--switch-output=1s",
        "--",
        *as_a_child,
        cwd=tmp_path,
    )
    pieces = sorted(tmp_path.glob("perf.data.*"))
    marked = max(n for n, piece in enumerate(pieces) if b".dump" in piece.read_bytes())
    piece = max(pieces[marked + 1 :], key=lambda piece: piece.stat().st_size)
    assert_names(piece, rewritten(piece)[0], perf)


@pytest.mark.parametrize("perf", PERFS)
def test_attached_to_a_running_process(can_record, tmp_path, rewritten, perf):
    """Node is stopped while perf starts, so that it cannot end before."""
    with subprocess.Popen(node(tmp_path, 1.5), cwd=tmp_path) as process:
        run(*until_worked(process.pid, 0.5))
        process.send_signal(signal.SIGSTOP)
        try:
            resume = ["/bin/sh", "-c", 'kill -CONT "$0"; exec "$@"', process.pid]
            options = ["-o", "perf.data", "-N", *MONO, "-p", process.pid]
            run(perf, "record", *options, *resume, *until_worked(process.pid, 0.3), cwd=tmp_path)
        finally:
            process.send_signal(signal.SIGCONT)
    assert_names(tmp_path / "perf.data", rewritten(tmp_path / "perf.data")[0], perf)


def test_a_recording_whose_perf_was_killed_is_salvaged(can_record, tmp_path, rewritten):
    words = [need("perf"), "record", "-o", "perf.data", "-q", "-N", *MONO, *node(tmp_path, 30)]
    recording = tmp_path / "perf.data"
    with subprocess.Popen(words, cwd=tmp_path, process_group=0) as perf:
        follow = ["tail", "--bytes=+1", "-F", f"--pid={perf.pid}", recording]
        with subprocess.Popen(follow, stdout=subprocess.PIPE) as tail:
            tail.stdout.read(600_000)
            tail.kill()
        os.killpg(perf.pid, signal.SIGKILL)
    assert struct.unpack_from("<Q", recording.read_bytes(), 48) == (0,)
    output, report = rewritten(recording)
    assert "unfinished-recording" in [notice.kind for notice in report.warnings]
    samples, truth = perf_samples(output), truth_in(tmp_path)
    assert len(samples) == report.samples > 1000
    assert share_right(samples, right_names(samples, lambda pid: truth)) == 1


@pytest.mark.parametrize("shift", [0, -123_456_789, 5_000_000_000_000])
def test_without_the_monotonic_clock_the_offset_is_estimated(recorded, rewritten, tmp_path, shift):
    """A recording with -k mono supplies the truth; a copy is made to look as if it had none."""
    recording = recorded("node", "30000", source="many.js")
    data = bytearray(recording.read_bytes())
    data[struct.unpack_from("<Q", data, 24)[0] + 43] &= ~2  # the attribute's use_clockid
    (tmp_path / "perf.data").write_bytes(data)
    dump = next(recording.parent.glob("jit-*.dump"))
    data, at = bytearray(dump.read_bytes()), 40
    while at < len(data):
        size, when = struct.unpack_from("<IQ", data, at + 4)
        struct.pack_into("<Q", data, at + 8, when + shift)
        at += size
    (tmp_path / dump.name).write_bytes(data)
    output, report = rewritten(tmp_path / "perf.data", dumps=[tmp_path / dump.name])
    assert [notice.kind for notice in report.warnings] == ["estimated-clock"]
    assert share_right(perf_samples(output), expected(recording)[1]) >= 0.99


@pytest.mark.parametrize("runtime", ["node", "jvm"])
def test_really_recorded_without_it(recorded, rewritten, runtime):
    _, report = rewritten(recorded(runtime, "0.5", options=("-g",)))
    assert [notice.kind for notice in report.warnings] == ["estimated-clock"]
    assert report.named_samples >= 0.99 * report.jit_samples > 500


def test_the_dump_of_another_run_is_not_used(recorded, rewritten, tmp_path):
    ours, other = recorded("node", "0.5", options=("-g",)), recorded("node", "1.0")
    own_dump = next(ours.parent.glob("jit-*.dump"))
    hidden = own_dump.rename(tmp_path / "hidden")
    try:
        own_dump.symlink_to(next(other.parent.glob("jit-*.dump")))
        _, report = rewritten(ours)
    finally:
        hidden.replace(own_dump)
    assert [notice.kind for notice in report.warnings] == ["foreign-dump"] and not report.elf_files
