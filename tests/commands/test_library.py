"""`inject()` as a guest in another program, whose files and folders may change under it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jitinject import Files, JitinjectError, inject
from tests.harness.bench import contents
from tests.harness.builders.story import ARENA, PID, Story, write_files
from tests.harness.viewer import stacks_in


def run_of(name, *, after=0):
    story = Story()
    story.tick(after)
    story.start()
    story.load(name, ARENA)
    story.sample(ARENA, name)
    return story


def in_a_host(bench, program):
    bench.write(run_of("method"))
    words = [sys.executable, "-c", f"import faulthandler, jitinject, os, signal, sys\n{program}"]
    return subprocess.run(words, cwd=bench.folder, capture_output=True, timeout=120)


def test_the_hosts_handlers_in_c_survive(bench):
    """SIGTERM has only the one in C. SIGINT has one in Python below it."""
    done = in_a_host(
        bench,
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "numbers = signal.SIGTERM, signal.SIGINT\n"
        "for number in numbers: faulthandler.register(number)\n"
        "jitinject.inject()\n"
        "for number in numbers: signal.raise_signal(number)\n"
        "assert signal.getsignal(signal.SIGINT) is signal.default_int_handler\n"
        "assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())",
    )
    assert (done.returncode, done.stderr.count(b"most recent call first")) == (0, 2), done.stderr


def test_a_signal_that_kills_waits_until_the_output_is_whole(bench):
    done = in_a_host(
        bench,
        "sys.addaudithook(lambda event, _: event == 'os.rename' and signal.raise_signal(15))\n"
        "jitinject.inject()",
    )
    assert (done.returncode, stacks_in(bench.output)) == (-signal.SIGTERM, [["method"]])


@pytest.mark.parametrize("recheck", [False, True])
def test_shared_files_follow_the_working_folder(tmp_path, monkeypatch, recheck):
    with Files(recheck=recheck) as files:
        for name in ("one", "two", "one"):
            if not (tmp_path / name).exists():
                write_files(tmp_path / name, run_of(name).files())
            monkeypatch.chdir(tmp_path / name)
            report = inject(files=files)
            assert stacks_in("perf.jit.data") == [[name]]
            assert report.processes[0].dumps == (f"jit-{PID}.dump",)


@pytest.mark.parametrize("kind", [str, Path])
def test_one_dump_needs_no_list(bench, kind):
    story = run_of("method")
    story.beside["elsewhere"] = story.beside.pop(f"jit-{PID}.dump")
    assert bench.inject(story, dumps=kind(bench.folder / "elsewhere")).named_samples == 1


def changing(path, content):
    """A `progress` that writes the file when the dumps have been indexed, but not yet read."""

    def progress(step, done, total):
        if step == "Finding the sampled code":
            path.write_bytes(content)

    return progress


@pytest.mark.parametrize("same_header", [False, True])
def test_a_dump_that_is_rewritten_during_the_run_stops_it(bench, pack, same_header):
    story, other = run_of("ours"), run_of("evil", after=1).dumps[PID]
    if same_header:
        other.header = story.dumps[PID].header
    bench.write(story)
    before = list(contents(bench.folder))
    with pytest.raises(JitinjectError, match="was rewritten while it was read"):
        bench.inject(pack=pack, progress=changing(bench.folder / f"jit-{PID}.dump", bytes(other)))
    assert list(contents(bench.folder)) == before


def test_a_dump_may_grow_during_the_run(bench):
    story = run_of("method")
    bench.write(story)
    story.load("later", ARENA)
    path, longer = bench.folder / f"jit-{PID}.dump", bytes(story.dumps[PID])
    assert bench.inject(progress=changing(path, longer)).exact
    assert (os.path.getsize(path), stacks_in(bench.output)) == (len(longer), [["method"]])
