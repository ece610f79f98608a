"""A JVM that compiles thousands of methods, reuses addresses, and keeps growing its code cache."""

import functools
import resource
from pathlib import Path

import pytest

from jitinject import inject
from jitinject.rewriting.layouts import planner as planning
from tests.harness.checks import assert_perf_names_all, expected
from tests.harness.judges import PERFS, hotspot_samples, perf_samples, run
from tests.harness.truth import share_right


@pytest.fixture(scope="module")
def busy(recorded):
    return lambda: recorded("jvm", "12", source="Busy.java")


@pytest.fixture(scope="module")
def output_of(busy, tmp_path_factory):
    """The output and the report of each layout, made once."""

    @functools.cache
    def rewrite(pack):
        output = tmp_path_factory.mktemp("busy") / "jit.data"
        return output, inject(busy(), output, pack=pack)

    return rewrite


@pytest.mark.parametrize("perf", PERFS)
def test_perf_names_every_sample(busy, output_of, perf):
    output, report = output_of(pack=False)
    assert report.processes[0].loads > 2000 and report.processes[0].remaps_trimmed > 50
    assert_perf_names_all(busy(), output, perf)


def test_hotspot_names_nearly_every_sample(busy, output_of, hotspot):
    output, _ = output_of(pack=False)
    assert share_right(hotspot_samples(output, hotspot), expected(busy())[1]) >= 0.999


def test_without_the_region_map_names_are_lost(busy, rewritten, monkeypatch):
    monkeypatch.setattr(planning, "trim_remaps", lambda mappings, code: {})
    output, _ = rewritten(busy())
    assert share_right(perf_samples(output), expected(busy())[1]) < 0.9


def test_packs_are_few_and_show_the_same_stacks(output_of):
    packed, report = output_of(pack=True)
    # Each reuse of an address can take a new pack, and how often that happens is up to the JVM.
    assert len(list(Path(report.elf_dir).iterdir())) < output_of(pack=False)[1].elf_files / 10

    def stacks(path):
        return [[frame.name for frame in one.frames] for one in perf_samples(path, stacks=True)]

    assert stacks(packed) == stacks(output_of(pack=False)[0])


def test_hotspot_reads_packs_with_few_descriptors(busy, output_of, hotspot):
    packed, _ = output_of(pack=True)
    few = hotspot_samples(
        packed, hotspot, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    assert few == hotspot_samples(packed, hotspot)
    assert share_right(few, expected(busy())[1]) >= 0.999


def test_its_own_output_is_left_as_it_is(output_of, rewritten):
    once, _ = output_of(pack=False)
    again, report = rewritten(once)
    assert again.read_bytes() == once.read_bytes() and report.elf_files == 0
    assert b"javac" in run("perf", "report", "-i", again, "--stdio", "-g", "none", "--sort", "sym")
