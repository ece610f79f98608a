"""A later piece of `perf record --switch-output` gets what it lacks from the earlier ones."""

import pytest
import zstandard

from jitinject import JitinjectError, inject
from tests.harness.builders.recording import COMPRESSED
from tests.harness.builders.story import ARENA, PID

A = ARENA + 0x1000


def next_piece(bench, story, number):
    """Writes the records since the last piece."""
    bench.write(story)
    story.recording.records.clear()
    return bench.input.rename(f"{bench.input}.20260101120000{number:02}")


@pytest.fixture
def first(bench, story):
    story.load("method", A)
    story.sample(A)
    return next_piece(bench, story, 1)


def test_it_finds_its_marker_in_an_earlier_one(bench, story, first):
    story.sample(A)
    assert not inject(next_piece(bench, story, 2), bench.output).warnings
    assert bench.names() == ["method"]


def test_a_process_that_perf_described_again_stays_one_process(bench, story, first):
    story.recording.comm(0, PID, "again")
    story.recording.mmap(0, PID, 0x7000, 0x1000, f"/jit-{PID}.dump")
    story.sample(A)
    next_piece(bench, story, 2)
    story.sample(A)
    assert not inject(next_piece(bench, story, 3), bench.output).warnings
    assert bench.names() == ["method"]


def test_an_unreadable_earlier_piece_is_left_out_with_a_warning(bench, story, first):
    first.with_suffix(".2025010112000000").write_bytes(first.read_bytes()[:50])
    story.sample(A)
    (warning,) = inject(next_piece(bench, story, 2), bench.output).warnings
    assert warning.kind == "unread-piece" and "2025010112000000" in warning.details[0]
    assert bench.names() == ["method"]


def test_a_piece_that_continues_a_compressed_stream_gets_the_cause(bench, story, first):
    story.sample(A)
    whole = story.recording.as_file(COMPRESSED)
    second = first.with_suffix(".2026010112000002")
    second.write_bytes(whole.replace(zstandard.FRAME_HEADER, bytes(4)))
    with pytest.raises(JitinjectError, match="both -z and --switch-output"):
        inject(second, bench.output)
