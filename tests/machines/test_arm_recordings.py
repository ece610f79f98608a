"""Real recordings from 64-bit Arm, replayed here without the binaries of their runtimes."""

import itertools
import re
import tarfile

import pytest

from fixtures.arm_recordings import KEPT
from jitinject.formats.jitdump.code import Tier
from tests.harness.builders.story import ARENA, Story
from tests.harness.checks import cli
from tests.harness.judges import hotspot_samples, perf_samples
from tests.harness.profiles import read, rows

CALLS = {
    "main": {"recurse", "sort"},
    "recurse": {"recurse", "leaf", "with_array"},
    "with_array": {"with_frame"},
    "with_frame": {"leaf"},
    "compare": {"leaf"},
    "handler": {"with_frame"},
}
"""Of fixtures/programs/native/calls.c."""
CALLED_FROM_OUTSIDE = ("main", "compare", "handler")


def unpacked(name, folder):
    with tarfile.open(KEPT / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "perf.data"


def stacks_of(name, folder):
    return [frames for *_, frames, _ in rows(read(unpacked(name, folder)))]


def test_signed_return_addresses_and_leaves_lead_to_the_true_callers(tmp_path):
    unpacked("native", tmp_path)
    words = ["-i", "perf.data", "--symfs", "root", "--frames", "all", "-o", "-"]
    lines = cli("flamegraph", *words, cwd=tmp_path).stdout.decode().splitlines()
    stacks = [re.findall(r";(\w+)", line) for line in lines]
    own = list(filter(None, stacks))
    assert {names[-1] for names in own} >= {*CALLS, "leaf"}
    for names in own:
        assert names[0] in CALLED_FROM_OUTSIDE
        assert all(inner in CALLS[outer] for outer, inner in itertools.pairwise(names))


def test_javas_stacks_reach_main_through_every_kind_of_frame(tmp_path):
    stacks = stacks_of("jvm", tmp_path)
    own = [one for one in stacks if any(frame.method.name.startswith("Trials.") for frame in one)]
    whole = [one for one in own if not one[0].method.name.startswith("[stack cut")]
    starts = {tuple(frame.method.name for frame in one[2:4]) for one in whole}
    assert starts == {("call_stub", "Trials.main")}
    trials = {one[4].method.name for one in whole if one[4:]}
    assert trials >= {f"Trials.{one}" for one in ("replacedOnStack", "deoptimized", "unloaded")}
    frames = [frame for one in whole for frame in one if frame.method.name.startswith("Trials.")]
    assert {frame.tier for frame in frames} >= {Tier.INTERPRETED, Tier.OPTIMIZED}
    assert max(sum(frame.method.name == "Trials.descend" for frame in one) for one in whole) == 200


@pytest.mark.parametrize(
    ("name", "function", "caller", "lines"),
    [("node", "JS:spin ", "JS: ", {3, 4}), ("cpython", "py::fib:", "py::spin:", {8, 9})],
)
def test_what_the_readers_found_has_its_caller_and_its_lines(
    tmp_path, name, function, caller, lines
):
    found = [
        (outer, inner)
        for stack in stacks_of(name, tmp_path)
        for outer, inner in itertools.pairwise(stack)
        if inner.method.name.startswith(function)
    ]
    assert {outer.method.name.startswith((caller, function)) for outer, _ in found} == {True}
    assert {inner.line for _, inner in found} <= lines


def test_notes_behind_the_machines_name_move_away(bench):
    """hotspot compares that name whole."""
    story = Story(arch="aarch64\0jitinject self-contained")
    story.start()
    story.sample(ARENA)
    bench.inject(story)
    assert b"aarch64\0jitinject" in bench.input.read_bytes()
    output = bench.output.read_bytes()
    assert b"aarch64\0\0" in output and output.count(b"\0jitinject self-contained\0") == 1


@pytest.mark.slow
@pytest.mark.parametrize("methods", [[], ["--methods"]])
def test_every_viewer_names_the_same_java_frames(tmp_path, perf, hotspot, methods):
    cli("-i", unpacked("jvm", tmp_path), *methods, cwd=tmp_path)
    by_perf = perf_samples(tmp_path / "perf.jit.data", perf)
    by_hotspot = hotspot_samples(tmp_path / "perf.jit.data", hotspot)
    ours = {(one.tid, one.time): one.name for one in by_perf if one.name.startswith("Trials.")}
    assert len(ours) > 50
    assert ours.items() <= {(one.tid, one.time): one.name for one in by_hotspot}.items()
