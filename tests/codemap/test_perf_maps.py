"""`perf-PID.map`, beside a dump and alone."""

import os
import time
from pathlib import Path

import pytest

from jitinject import JitinjectError
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, PID, Story
from tests.harness.viewer import stacks_in

A, B = ARENA + 0xA000, ARENA + 0xB000
CLOCK_DATA = 29
MAP = f"perf-{PID}.map"
CLEAN = f"{A:x} 1f0 first one\n{B:x} a0 zweite Größe\n"


@pytest.fixture
def alone():
    story = Story()
    story.exec()
    story.map(ARENA, ARENA_SIZE)
    story.sample(A + 0x1EF, "first one")
    story.sample(A + 0x1F0)
    story.sample(B, "zweite Größe")
    return story


def test_a_map_serves_alone(bench, alone, perf, pack):
    alone.beside[MAP] = CLEAN.encode()
    bench.inject(alone, pack=pack)
    (bench.folder / MAP).unlink()
    assert bench.names(perf=perf) == alone.expected
    assert not bench.report.warnings


SPELLINGS = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "0x": f"{A:#x} 0x1f0 first one\n{B:#X} 0XA0 zweite Größe\n".encode(),
    "upper case": f"{A:016X} 1F0 first one\n{B:X} A0 zweite Größe\n".encode(),
    "tabs": f"{A:x}\t1f0\tfirst one\n  {B:x}  a0 \tzweite Größe \n".encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n \n\n")).encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_bytes(bench, alone, spelling):
    outputs = []
    for text in (CLEAN.encode(), SPELLINGS[spelling]):
        alone.beside[MAP] = text
        assert bench.inject(alone).named_samples == 2
        outputs.append(bench.output.read_bytes())
    assert outputs[0] == outputs[1]
    assert bench.report.exact


def test_a_name_in_another_encoding_keeps_its_bytes(bench, alone):
    alone.beside[MAP] = CLEAN.encode("latin-1")
    assert bench.names(alone)[2].encode(errors="surrogateescape") == b"zweite Gr\xf6\xdfe"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_map_in_utf_16_is_called_so(bench, alone, encoding):
    alone.beside[MAP] = f"\N{BYTE ORDER MARK}{CLEAN}".encode(encoding)
    assert not bench.inject(alone).exact
    assert "it is a text file in UTF-16" in bench.warnings["damaged-perf-map"]
    with pytest.raises(JitinjectError, match=r"in UTF-16.* in UTF-8"):
        bench.inject(dumps=[bench.folder / MAP])


def test_bad_lines_are_skipped_and_reported(bench, alone):
    alone.beside[MAP] = b"nonsense\n" + CLEAN.encode() + b"7000c"
    assert bench.names(alone) == alone.expected
    assert "at offset 0 " in bench.warnings["damaged-perf-map"]


def test_a_later_line_overrides_an_earlier_one(bench, alone, pack):
    alone.beside[MAP] = f"{A + 0x100:x} f0 stale\n{CLEAN}{A:x} 10 patch\n".encode()
    alone.sample(A, "patch")
    alone.sample(A + 0x10, "first one")
    assert bench.names(alone, pack=pack) == alone.expected


def test_a_map_fills_only_what_nothing_else_names(bench, story, library, pack):
    story.beside[MAP] = f"{A:x} 3000 stub\n".encode()
    story.map(B, 0x1000, **library)
    story.load("method", A + 0x100)
    story.fork()
    for pid in (PID, CHILD):
        for address, name in [(A + 0x100, "method"), (A, "stub"), (A + 0x100, "method")]:
            story.sample(address, name, pid)
        story.sample(B, "native", pid)
        story.sample(B + 0x1000, "stub", pid)
    assert bench.names(story, pack=pack) == story.expected


@pytest.mark.parametrize(("file", "given"), [(f"maps/{MAP}", "{}/maps"), ("m", f"{PID}={{}}/m")])
def test_a_map_that_is_given(bench, alone, file, given):
    alone.beside[file] = CLEAN.encode()
    bench.inject(alone, dumps=[given.format(bench.folder)])
    assert [stack[0] for stack in stacks_in(bench.output)] == alone.expected


def test_a_forks_own_map_wins_however_far_down_it_is(bench, alone, pack):
    alone.beside[MAP] = CLEAN.encode()
    for generation in range(1, 4):
        alone.fork(PID + generation, PID + generation - 1)
    alone.beside[f"perf-{PID + 3}.map"] = f"{A:x} 10 own\n".encode()
    alone.sample(A, "first one", PID + 2)
    alone.sample(A, "own", PID + 3)
    alone.sample(B, "zweite Größe", PID + 3)
    assert bench.names(alone, pack=pack) == alone.expected


@pytest.fixture
def in_tmp():
    """A story whose process began just now, and the place of its map in /tmp."""
    pid = os.getpid()  # so that no other process has this map
    story, path = Story(), Path(f"/tmp/perf-{pid}.map")
    clocks = story.recording.pack("IIQQ", 1, 1, time.time_ns(), story.now)
    story.recording.features[CLOCK_DATA] = clocks
    story.exec(pid)
    story.map(ARENA, ARENA_SIZE, pid=pid)
    story.sample(A, "first one", pid)
    yield story, path
    path.unlink()


def test_a_map_beside_the_recording_beats_one_in_tmp(bench, in_tmp):
    story, path = in_tmp
    story.beside[path.name] = CLEAN.encode()
    path.write_text(f"{A:x} 100 stale\n")
    assert bench.names(story) == story.expected


def test_a_map_in_tmp_that_is_older_than_its_process_counts_only_if_it_is_given(bench, in_tmp):
    story, path = in_tmp
    path.write_text(CLEAN)
    assert bench.inject(story).named_samples == 1
    os.utime(path, (0, time.time() - 3600))
    assert bench.inject().named_samples == 0 and "no-marker" in bench.warnings
    assert bench.inject(dumps=[path]).named_samples == 1


def test_a_map_in_tmp_of_other_memory_does_not_hide_that_names_are_switched_off(bench, in_tmp):
    story, path = in_tmp
    path.write_text(f"{ARENA + 2 * ARENA_SIZE:x} 100 stale\n")
    bench.inject(story)
    assert "no-marker" in bench.warnings
