"""Forked workers: only when asked for, with the same result, and no harm if one is killed."""

import os
import signal

import pytest

from jitinject import JitinjectError
from jitinject.formats.perfdata import survey
from jitinject.rewriting.layouts import machine_code
from jitinject.rewriting.selecting import scan
from jitinject.rewriting.writing import elf_files
from tests.harness.bench import contents
from tests.harness.builders.story import ARENA


@pytest.fixture
def large(story, monkeypatch):
    """With small windows and batches, a story that is worth every worker."""
    monkeypatch.setattr(survey, "WINDOW", 1024)
    monkeypatch.setattr(machine_code, "BATCH_BYTES", 8192)
    for number in range(200):
        story.load(f"f{number}", ARENA + 0x200 * number)
        story.sample(ARENA + 0x200 * number, f"f{number}")
    return story


def test_the_library_does_not_fork_unasked(bench, large, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert bench.inject(large).named_samples == 200


@pytest.mark.parametrize("methods", [False, True])
@pytest.mark.parametrize("workers", [1, 3])
def test_workers_change_no_byte(bench, large, workers, methods):
    bench.inject(large, methods=methods)
    alone = contents(bench.folder)
    bench.inject(workers=workers, methods=methods)
    assert contents(bench.folder) == alone


@pytest.mark.parametrize(("module", "step"), [(scan, "resolve_hits"), (elf_files, "build_all")])
def test_a_killed_worker_is_an_error_and_leaves_the_earlier_output(
    bench, large, monkeypatch, module, step
):
    bench.inject(large, pack=True)
    before, parent, original = contents(bench.folder), os.getpid(), getattr(module, step)

    def killed_in_a_worker(*arguments):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)

    monkeypatch.setattr(module, step, killed_in_a_worker)
    with pytest.raises(JitinjectError, match="a worker process was killed"):
        bench.inject(workers=1)
    assert contents(bench.folder) == before
