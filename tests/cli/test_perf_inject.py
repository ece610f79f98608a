"""Command lines and recordings that were meant for perf inject."""

import os
import re
import subprocess

import pytest

from jitinject import JitinjectError
from jitinject.cli.commands import jitinject
from tests.harness.bench import contents
from tests.harness.builders.recording import BUILD_IDS, PLAIN, Event, Has
from tests.harness.builders.story import ARENA, Story
from tests.harness.judges import need, perf_samples

COPIES = Event(PLAIN | Has.REGS_USER | Has.STACK_USER)


def one_method(name, *events, **how):
    story = Story(*events)
    story.start()
    story.load(name, ARENA)
    story.sample(ARENA, name, **how)
    return story


def piped_names(done, perf="perf"):
    assert done.returncode == 0, done.stderr
    return [sample.name for sample in perf_samples("-", perf, input=done.stdout)]


@pytest.fixture
def piped(bench):
    """A recording in the pipe form, whose dump lies in a folder with an older `perf.data`."""
    story = one_method("new")
    bench.write(story, "pipe")
    recording = bench.input.read_bytes()
    bench.input.write_bytes(Story().recording.as_file())
    return recording


@pytest.mark.slow
def test_with_j_it_is_a_filter(bench, piped, perf):
    assert piped_names(bench.command("-j", input=piped), perf) == ["new"]
    assert not bench.output.exists()


@pytest.mark.slow
def test_a_filter_reads_a_redirected_file_and_writes_where_it_is_told(bench, piped):
    (bench.folder / "saved").write_bytes(piped)
    with open(bench.folder / "saved", "rb") as saved:
        done = bench.command("--jit", "-o", bench.output, stdin=saved)
    assert (done.returncode, done.stdout, bench.names()) == (0, b"", ["new"])


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["-j", "-i", "perf.data"]])
def test_it_does_not_wait_for_an_input_that_it_does_not_need(bench, words):
    bench.write(one_method("old"))
    silent, never_written = os.pipe()
    with open(silent, "rb") as stdin, open(never_written, "wb"):
        assert bench.command(*words, stdin=stdin).returncode == 0
    assert bench.names() == ["old"]


@pytest.mark.slow
def test_without_a_pipe_j_changes_nothing(bench):
    bench.write(one_method("old"))
    assert bench.command("-j").stdout == b"" and bench.names() == ["old"]


@pytest.mark.slow
def test_an_empty_pipe_is_an_error_and_no_reason_to_take_an_old_recording(bench):
    bench.write(one_method("old"))
    before = contents(bench.folder)
    done = bench.command("-j", input=b"")
    assert (done.returncode, done.stdout, contents(bench.folder)) == (1, b"", before)
    assert b"standard input" in done.stderr


@pytest.mark.slow
def test_every_option_of_perf_inject_is_taken_or_sent_back_to_it(bench):
    usage = subprocess.run([need("perf-newest"), "inject", "-h"], capture_output=True).stderr
    theirs = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", usage.decode(), re.M))
    ours = {name for option in jitinject.params for name in option.opts}
    assert len(theirs) > 15 and theirs <= ours


@pytest.mark.slow
@pytest.mark.parametrize("words", ["-B", "-j --itrace=i100us", "-s -v", "--aslr", "-k vmlinux"])
def test_another_job_is_refused_in_one_line_that_gives_the_order(bench, words):
    bench.write(one_method("old"))
    done = bench.command(*words.split())
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 2 and "Run jitinject first, and perf inject" in line
    assert not bench.output.exists()


@pytest.mark.slow
@pytest.mark.parametrize("name_size", [60, 64])
def test_build_ids_pass_through_a_pipe(bench, perf, name_size):
    story = one_method("method")
    entry = story.recording.pack(f"i24s{name_size}s", -1, bytes(range(1, 21)), b"/lib/gone.so")
    story.recording.features[BUILD_IDS] = story.recording.framed(0, entry, misc=2)
    bench.write(story)
    assert piped_names(bench.command("-o", "-"), perf) == ["method"]


def test_a_copied_stack_is_found_behind_vector_registers(bench):
    simd = (2, 2, 1, 1, *[ARENA + 0x2000] * 5)
    story = one_method("method", COPIES, stack=[ARENA + 0x1008], simd=simd)
    story.now -= 1_500_000
    story.load("caller", ARENA + 0x1000)
    story.load("only a number", ARENA + 0x2000)
    bench.inject(story)
    held = [file.read_bytes() for file in bench.elf_files()]
    assert [b"caller" in one for one in held] == [False, True]


@pytest.mark.parametrize(
    ("event", "how", "cause"),
    [
        (COPIES, {"simd": (1000, 1000, 0, 0)}, "registers"),
        (COPIES, {"bits": 256}, "registers"),
        (Event(PLAIN | 1 << 40), {}, "sample_type has the bit 40"),
        (Event(PLAIN | Has.READ, read_format=1 << 9), {}, "read_format has the bit 9"),
    ],
)
def test_an_unknown_layout_is_refused(bench, event, how, cause):
    with pytest.raises(JitinjectError, match=f"{cause}.*upgrade jitinject"):
        bench.inject(one_method("method", event, **how))
