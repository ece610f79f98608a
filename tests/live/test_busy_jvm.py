"""A JVM that compiles thousands of methods, reuses addresses, and keeps growing its code cache."""

import resource
from pathlib import Path

import pytest

from jitinject.placement import planner as planning
from tests.judges import PERFS, hotspot_samples, perf_samples, run
from tests.live.checks import assert_perf_names_all, expected
from tests.truth import share_right


@pytest.fixture
def busy(recorded):
    return lambda: recorded("jvm", "12", source="Busy.java")


@pytest.mark.parametrize("perf", PERFS)
def test_perf_names_every_sample(busy, rewritten, perf):
    output, report = rewritten(busy())
    assert report.processes[0].loads > 2000 and report.processes[0].remaps_trimmed > 50
    assert_perf_names_all(busy(), output, perf)


def test_hotspot_names_nearly_every_sample(busy, rewritten):
    output, _ = rewritten(busy())
    assert share_right(hotspot_samples(output), expected(busy())[1]) >= 0.999


def test_without_the_region_map_names_are_lost(busy, rewritten, monkeypatch):
    monkeypatch.setattr(planning, "trim_remaps", lambda mappings, code: {})
    output, _ = rewritten(busy())
    assert share_right(perf_samples(output), expected(busy())[1]) < 0.9


def test_packs_are_few_and_show_the_same_stacks(busy, rewritten):
    packed, report = rewritten(busy(), pack=True)
    assert len(list(Path(report.elf_dir).iterdir())) <= 64

    def stacks(path):
        return [[frame.name for frame in one.frames] for one in perf_samples(path, stacks=True)]

    assert stacks(packed) == stacks(rewritten(busy())[0])


def test_hotspot_reads_packs_with_few_descriptors(busy, rewritten):
    packed, _ = rewritten(busy(), pack=True)
    few = hotspot_samples(
        packed, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    assert few == hotspot_samples(packed)
    assert share_right(few, expected(busy())[1]) >= 0.999


def test_its_own_output_is_left_as_it_is(busy, rewritten, tmp_path):
    output, _ = rewritten(busy())
    once = output.rename(tmp_path / "once.data")
    again, report = rewritten(once)
    assert again.read_bytes() == once.read_bytes() and report.elf_files == 0
    assert b"javac" in run("perf", "report", "-i", again, "--stdio", "-g", "none", "--sort", "sym")
