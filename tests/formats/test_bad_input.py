"""What is no recording, or a broken one, is refused in one line that says why."""

import gzip
import os
import resource
import struct

import pytest
import zstandard

from jitinject import JitinjectError
from tests.harness.bench import contents
from tests.harness.builders.recording import COMPRESSED, SAMPLE
from tests.harness.builders.story import ARENA, PID, Story, write_files


def one_line(done):
    assert (done.returncode, done.stdout) == (1, b""), done.stderr
    (line,) = done.stderr.decode().splitlines()
    return line


def refusal(bench, data):
    bench.input.write_bytes(data)
    with pytest.raises(JitinjectError) as error:
        bench.inject()
    assert list(contents(bench.folder)) == ["perf.data"]
    return str(error.value)


def test_a_missing_input(bench):
    assert "perf.data: no such file" in one_line(bench.command())


def test_a_dump_given_as_the_input(bench, story):
    bench.write(story)
    assert "it is a jitdump" in one_line(bench.command("-i", f"jit-{PID}.dump"))


def test_a_fifo_does_not_hang_us(bench):
    os.mkfifo(bench.input)
    assert "FIFO" in one_line(bench.command())


def test_a_fifo_in_place_of_a_dump_does_not_hang_us(bench, story):
    story.beside.clear()
    bench.write(story)
    for name in (f"jit-{PID}.dump", f"perf-{PID}.map"):
        os.mkfifo(bench.folder / name)
    done = bench.command()
    assert (done.returncode, b"it is a FIFO" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"", "empty"),
        (b"perf 1234 cycles:\n", "a text file"),
        (b"\x7fELF\2\1\1", "an ELF file"),
        (gzip.compress(b"PERFILE2", mtime=0), "a gzip file"),
        (bytes(1000), "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_called_by_its_name(bench, data, kind):
    assert f"it is {kind}" in refusal(bench, data)


def test_a_recording_that_is_truncated_anywhere(bench, story):
    whole = story.recording.as_file()
    for size in range(8, len(whole), 13):
        assert "truncated" in refusal(bench, whole[:size])


@pytest.mark.parametrize("at", [8, 16, 24, 32, 40, 48, 240, 248])
@pytest.mark.parametrize("value", [1 << 40, 2**63, 2**64 - 1])
def test_absurd_numbers_in_the_header(bench, story, at, value):
    whole = story.recording.as_file()
    message = refusal(bench, whole[:at] + struct.pack("<Q", value) + whole[at + 8 :])
    assert "damaged" in message or "truncated" in message


def test_a_record_without_a_size(bench, story):
    story.recording.records.insert(1, struct.pack("<IHH", SAMPLE, 0, 0))
    whole = story.recording.as_file()
    offset = whole.index(b"".join(story.recording.records[1:]))
    assert f"offset {offset} " in refusal(bench, whole)


def test_a_compression_bomb(bench):
    recording, packer = Story().recording, zstandard.ZstdCompressor().compressobj()
    events = recording.framed(63, bytes(32760)) * 512
    for _ in range(20):
        body = packer.compress(events) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        recording.add(COMPRESSED, body)
    bench.input.write_bytes(recording.as_file(COMPRESSED))
    done = bench.command(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2))
    assert "times its size" in one_line(done)


def test_compressed_records_that_do_not_unpack(bench, story):
    whole = story.recording.as_file(COMPRESSED)
    assert "does not unpack" in refusal(bench, whole.replace(b"\x28\xb5\x2f\xfd", b"oops"))


@pytest.mark.parametrize("output", ["perf.data", "link", "hard-link", f"jit-{PID}.dump"])
def test_the_output_never_replaces_an_input(bench, story, output):
    story.load("method", ARENA)
    write_files(bench.folder, story.files())
    (bench.folder / "link").symlink_to("perf.data")
    (bench.folder / "hard-link").hardlink_to(bench.input)
    before, bench.output = contents(bench.folder), bench.folder / output
    with pytest.raises(JitinjectError, match="would replace"):
        bench.inject()
    assert contents(bench.folder) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_recording_takes_force(bench, story):
    bench.write(story)
    os.chown(bench.input, 12345, 12345)
    with pytest.raises(JitinjectError, match="Use -f"):
        bench.inject()
    assert bench.inject(force=True).exact
