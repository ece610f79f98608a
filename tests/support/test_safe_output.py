"""However a run ends, the output and its ELF folder belong together."""

import itertools
import os
import resource
import shutil
import signal
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from jitinject import JitinjectError, inject
from tests.harness.bench import contents
from tests.harness.builders.story import ARENA, PID, Story
from tests.harness.judges import UNKNOWN, perf_samples
from tests.harness.viewer import mappings_in, stacks_in

DISK_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "fcntl.flock"}


def version(word, indices):
    """Versions with an index in common have a file with the same name, but other content."""
    story = Story()
    story.start()
    for index in indices:
        story.load(f"{word}{index}", ARENA + 0x1000 * index, index=index)
        story.sample(ARENA + 0x1000 * index, f"{word}{index}")
    return story


OLD, NEW, DISJOINT = version("old", [0, 1, 2]), version("new", [1, 2, 3]), version("new", [4, 5])


def shown(bench):
    return [stack[0] for stack in stacks_in(bench.output)]


def results(bench):
    files = contents(bench.folder)
    return {name: data for name, data in files.items() if "perf.jit.data" in name}


def run_until(bench, step, number):
    """Whether a fork got as far as its `step`th use of the disk, where it signals itself."""
    if not (child := os.fork()):
        steps = itertools.count()

        def watch(event, _):
            if event in DISK_EVENTS and next(steps) == step:
                os.kill(os.getpid(), number)

        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(watch)
            bench.inject()
        finally:
            os._exit(next(steps) > step)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda n: n.name)
@pytest.mark.parametrize(
    ("old", "new"), [(None, NEW), (OLD, DISJOINT), (OLD, NEW)], ids=["first", "disjoint", "same"]
)
def test_a_run_that_is_stopped_at_any_step(bench, old, new, number):
    bench.inject(new)
    finished, outcomes = results(bench), []
    for step in itertools.count():
        bench.output.unlink()
        shutil.rmtree(bench.elf_dir)
        if old:
            bench.inject(old)
        before = results(bench)
        bench.write(new)
        if not run_until(bench, step, number):
            break
        outcomes.append(bench.names() if bench.output.exists() else None)
        if number == signal.SIGINT:
            assert results(bench) in (before, finished), step
        bench.inject()
        assert results(bench) == finished, step
    assert len(outcomes) > 5
    mixed = [one for one in outcomes if one not in (old and old.expected, new.expected)]
    if (old, new, number) == (OLD, NEW, signal.SIGKILL):  # while files are being overwritten
        assert all(set(names) <= {*new.expected, UNKNOWN} for names in mixed)
    else:
        assert mixed == []


@pytest.mark.parametrize("limit", [0, 1000, 3000])
def test_a_full_disk_leaves_the_earlier_output(bench, limit):
    bench.inject(OLD)
    before, story = results(bench), version("new", range(20))
    bench.write(story)
    done = bench.command(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2))
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1), done.stderr
    assert results(bench) == before


def test_ctrl_c_ends_the_command_with_130(bench):
    bench.write(NEW)
    hook = bench.folder / "hook" / "sitecustomize.py"
    hook.parent.mkdir()
    hook.write_text(
        "import signal, sys\n"
        "signal.signal(2, signal.default_int_handler)\n"
        "sys.addaudithook(lambda event, _: event == 'os.mkdir' and signal.raise_signal(2))"
    )
    path = os.pathsep.join([str(hook.parent), *sys.path])
    done = bench.command(env={**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"})
    assert (done.returncode, done.stderr.strip()) == (130, b"jitinject: error: interrupted")
    assert results(bench) == {}


def test_a_second_run_replaces_our_files_and_no_others(bench):
    bench.inject(OLD)
    foreign = {"notes.txt": b"mine", "jitted-1-1.so": b"\x7fELF by perf inject"}
    for name, data in foreign.items():
        (bench.elf_dir / name).write_bytes(data)
    bench.inject(NEW)
    assert shown(bench) == NEW.expected
    after = contents(bench.elf_dir)
    assert after.keys() == {*foreign, *(f"jitted-{PID}-{index}.so" for index in (1, 2, 3))}
    assert after.items() >= foreign.items()


def test_a_foreign_file_in_the_way_stops_the_run(bench):
    bench.inject(OLD)
    (bench.elf_dir / f"jitted-{PID}-3.so").write_bytes(b"mine")
    before = results(bench)
    with pytest.raises(JitinjectError, match="in the way"):
        bench.inject(NEW)
    assert results(bench) == before


def test_a_second_writer_is_turned_away(bench):
    refusals = []

    def rival(step, done, total):
        if step == "Writing ELF files":
            with pytest.raises(JitinjectError, match="another jitinject") as refusal:
                bench.inject()
            refusals.append(refusal)

    bench.inject(NEW, progress=rival)
    assert (len(refusals), shown(bench)) == (1, NEW.expected)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644, 0o400])
def test_the_results_are_no_more_readable_than_the_input(bench, mode):
    bench.inject(OLD)
    bench.write(version("old", [1, 2, 3]))
    for each in (0o644, mode):
        bench.input.chmod(each)
        bench.inject()
    for path in (bench.output, *bench.elf_files()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o177 & ~mode == 0, path


@pytest.mark.parametrize("prefix", ["perf-1", "jitted-1-"])
def test_an_output_at_a_path_that_perf_treats_specially(bench, perf, prefix):
    bench.write(NEW)
    with tempfile.TemporaryDirectory(".data.elf", prefix, "/tmp") as elf_dir:
        output = Path(elf_dir.removesuffix(".elf"))
        try:
            inject(bench.input, output)
            assert [sample.name for sample in perf_samples(output, perf)] == NEW.expected
            assert not mappings_in(output, f"/tmp/{prefix}")
        finally:
            output.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("output", "elf_dir", "why"),
    [
        ("absent/out", None, "cannot write"),
        (".", None, "not a regular"),
        ("out", "perf.data", "ELF"),
    ],
)
def test_a_place_that_cannot_be_written(bench, output, elf_dir, why):
    bench.write(NEW)
    before = contents(bench.folder)
    with pytest.raises(JitinjectError, match=why):
        inject(bench.input, bench.folder / output, elf_dir=elf_dir and bench.folder / elf_dir)
    assert contents(bench.folder) == before


@pytest.mark.parametrize("name", ["long" * 60, "長" * 80], ids=["narrow", "wide"])
def test_an_output_with_a_long_name(bench, name):
    bench.write(NEW)
    bench.output = bench.folder / name
    bench.inject()
    assert shown(bench) == NEW.expected
