"""Which line, which instruction, and who called."""

import re
from collections import Counter
from pathlib import Path

import pytest

from fixtures import workloads
from tests.harness.checks import DWARF, expected, is_spin, truth_in
from tests.harness.judges import HOTSPOTS, PERFS, hotspot_samples, in_hotspots, perf_samples, run

REPORTED_LATE = 500_000_000
"""A JVM's method may run for so many nanoseconds before its load is written."""
SOURCES = {"jvm": "Hot.java", "node": "hot.js"}
each_program = pytest.mark.parametrize("runtime", SOURCES)
each_layout = pytest.mark.parametrize("pack", [False, True], ids=["per-method", "packed"])


def hot_line(runtime):
    lines = (workloads.PROGRAMS / SOURCES[runtime]).read_text().splitlines()
    return f"{SOURCES[runtime]}:{next(n for n, line in enumerate(lines, 1) if 'hot line' in line)}"


def hottest(values):
    counts = Counter(values)
    value, count = counts.most_common(1)[0]
    return value, count / counts.total()


def after_start_up(recording):
    """perf asks addr2line about each native address, which for a runtime's start takes minutes."""
    times = sorted(time for _, time in expected(recording)[1])
    return f"{times[len(times) // 2] / 1e9:.6f},{times[-len(times) // 10] / 1e9:.6f}"


@each_layout
@each_program
def test_viewers_show_the_hot_line(recorded, rewritten, runtime, pack):
    recording = recorded(runtime, "1.0")
    output, _ = rewritten(recording, pack=pack)
    flat = ["--stdio", "-q", "--no-children", "-g", "none", "--sort", "srcline"]
    flat += ["--time", after_start_up(recording)]
    for perf, more in zip(PERFS, ([], ["--addr2line-style", "addr2line"]), strict=True):
        said = run(perf, "report", "-i", output, *flat, *more)
        assert said.split()[1].decode() == hot_line(runtime)
    for samples in in_hotspots(output):
        in_spin = [one.frames[0] for one in samples if is_spin(one.name)]
        line, share = hottest(Path(frame.line).name for frame in in_spin)
        assert line == hot_line(runtime) and share > 0.7


@pytest.mark.parametrize("addr2line", ["addr2line", "eu-addr2line"])
@each_program
def test_addr2line_gives_the_hot_line(recorded, rewritten, runtime, addr2line):
    output, _ = rewritten(recorded(runtime, "1.0"))
    frame, _ = hottest(one.frames[0] for one in perf_samples(output, stacks=True) if one.frames)
    said = run(addr2line, "-e", frame.file, hex(frame.address)).decode()
    assert re.search(rf"\b{hot_line(runtime)}\b", said)


@pytest.mark.parametrize("perf", PERFS)
@each_program
def test_annotate_shows_the_real_instructions_with_their_samples(
    recorded, rewritten, runtime, perf, tmp_path
):
    recording = recorded(runtime, "1.0")
    output, _ = rewritten(recording)
    truth, (samples, _) = truth_in(recording.parent), expected(recording)
    ips = [(one.frames[0].address, one.time) for one in samples]
    hits = [(truth.at(ip, time) or truth.at(ip, time + REPORTED_LATE), ip) for ip, time in ips]
    load, _ = hottest(load for load, _ in hits if load)
    offsets = Counter(address - load.start + 0x40 for its, address in hits if its is load)
    file, _ = hottest(one.frames[0].file for one in perf_samples(output))

    words = ["annotate", "-i", output, "--stdio", "-n", "--no-source", "--dsos", Path(file).name]
    rows = re.findall(r"^\s*(\d+)\s+:\s+([0-9a-f]+):\s+(\w+)", run(perf, *words).decode(), re.M)
    assert {int(at, 16): int(count) for count, at, _ in rows if int(count)} == offsets
    assert any("div" in instruction for _, _, instruction in rows)
    run("objcopy", "-O", "binary", "--only-section", ".text", file, tmp_path / "text")
    assert (tmp_path / "text").read_bytes() == load.code


@pytest.fixture
def node_mapped_once(monkeypatch):
    switches = [*workloads.NODE_SWITCHES, "--no-short-builtin-calls"]
    monkeypatch.setattr(workloads, "NODE_SWITCHES", switches)


def through_jit_to_main(samples):
    in_jit = [one.frames for one in samples if any("jitted-" in frame.file for frame in one.frames)]
    return sum(any("libc_start" in frame.name for frame in frames) for frames in in_jit)


@pytest.mark.parametrize("viewer", [*PERFS, *HOTSPOTS])
@pytest.mark.parametrize("runtime", ["node", "cpython"])
def test_stacks_pass_through_jit_frames(
    recorded, rewritten, node_mapped_once, tmp_path, runtime, viewer
):
    recording = recorded(runtime, "1.0", options=DWARF)

    def view(path):
        return (
            hotspot_samples(path, viewer)
            if viewer in HOTSPOTS
            else perf_samples(path, viewer, stacks=True)
        )

    ours = view(rewritten(recording)[0])
    assert through_jit_to_main(ours) > 0.75 * len(ours)
    theirs = injected_by_perf(recording, "perf" if viewer in HOTSPOTS else viewer, tmp_path)
    assert through_jit_to_main(ours) >= through_jit_to_main(view(theirs))


@pytest.mark.parametrize("viewer", PERFS)
def test_stacks_pass_through_functions_that_lie_side_by_side(
    recorded, rewritten, node_mapped_once, viewer
):
    output, _ = rewritten(recorded("node", source="neighbours.js", options=DWARF))
    samples = perf_samples(output, viewer, stacks=True)
    inside = [one for one in samples if any("inner " in frame.name for frame in one.frames)]
    whole = [one for one in inside if any("run_main_module" in frame.name for frame in one.frames)]
    assert len(whole) > 0.9 * len(inside) > 100


def injected_by_perf(recording, perf, folder):
    """perf reads a dump only at its recorded path, and writes its files beside it."""
    said = run(perf, "script", "-i", recording, "--show-mmap-events", "-F", "pid", "-G").decode()
    dump = Path(re.search(r" (/\S*/jit-\d+\.dump)\n", said)[1])
    if not dump.exists():
        dump.symlink_to(recording.with_name(dump.name))
    words = ["inject", "-j", "-i", recording, "-o", folder / "theirs.data"]
    run(perf, "--buildid-dir", folder / "ids", *words)
    return folder / "theirs.data"
