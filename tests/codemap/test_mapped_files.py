"""Code that lies where the recording has a file."""

import pytest

from tests.harness.builders.dump import Dump
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, MARKER, PID, SECOND, Story

A, B = ARENA + 0x1000, ARENA + 0x2000
ELSEWHERE = ARENA + 2 * ARENA_SIZE
MEMORY = {
    "deleted": {"name": "/tmp/jitXk3 (deleted)"},
    "in /dev/shm": {"name": "/dev/shm/gone-jit"},
    "shared": {"name": "/gone/code", "shared": True},
    "huge pages": {"name": "/dev/hugepages/gone-jit"},
}


@pytest.mark.parametrize("memory", MEMORY)
@pytest.mark.parametrize("by_dump", [True, False], ids=["dump", "perf map"])
def test_an_arena_in_a_file_keeps_its_code_when_announced_again(bench, pack, memory, by_dump):
    story = Story()
    story.exec()
    story.map(ARENA, ARENA_SIZE, **MEMORY[memory])
    if by_dump:
        story.announce()
        story.load("method", A)
    else:
        story.beside[f"perf-{PID}.map"] = b"%x 100 method\n" % A
    story.sample(A, "method")
    story.fork()
    for pid in (PID, CHILD):
        story.map(ARENA, ARENA_SIZE, pid=pid, **MEMORY[memory])
        story.sample(A, "method", pid)
    story.sample(B)
    assert bench.names(story, pack=pack) == story.expected
    assert (bench.report.jit_samples, bench.report.named_samples) == (4, 3)


def test_a_file_that_is_no_binary_is_an_arena(bench, story):
    story.beside["code-cache"] = bytes(0x1000)
    for name in ("first", "second"):
        story.map(ELSEWHERE, 0x1000, str(bench.folder / "code-cache"))
        story.load(name, ELSEWHERE + 0x100 * (name == "second"))
        story.sample(ELSEWHERE, "first")
    assert bench.names(story) == story.expected


def test_a_deleted_library_is_no_arena(bench, story):
    story.load("dead", A)
    story.map(A, 0x1000, "/gone/libnetty.so (deleted)")
    story.sample(A)
    assert bench.names(story) == story.expected
    assert bench.report.jit_samples == 0


def attached(code, moved=False, **file):
    """The file lies over code that was loaded long before."""
    story = Story()
    story.dumps[PID] = story.beside[f"jit-{PID}.dump"] = Dump(PID, story.stamp())
    story.load("reported", B if moved else ELSEWHERE + 0x100, code=code)
    if moved:
        story.move("reported", ELSEWHERE + 0x100)
    story.load("live", A)
    story.tick(100 * SECOND)
    story.recording.comm(0, PID, "jit")
    story.recording.mmap(0, PID, MARKER, 4096, f"/gone/jit-{PID}.dump")
    story.recording.mmap(0, PID, ARENA, ARENA_SIZE)
    story.recording.mmap(0, PID, ELSEWHERE, 0x1000, **file)
    story.sample(A, "live")
    story.sample(ELSEWHERE + 0x100)
    return story


@pytest.mark.parametrize("all_code", [False, True])
@pytest.mark.parametrize("moved", [False, True])
def test_on_attach_a_library_beats_code_that_died_earlier(bench, library, pack, all_code, moved):
    story = attached(b"\x90" * 0x100, moved, **library)
    assert bench.names(story, pack=pack, all_code=all_code) == ["live", "native"]


def test_on_attach_code_that_the_file_holds_keeps_its_name(bench, library):
    assert bench.names(attached(bytes(0x100), **library)) == ["live", "reported"]


@pytest.mark.parametrize(
    ("file", "name"),
    [("libnode.so.115", "reported"), ("program", "reported"), ("libz.so.1", "[unknown]")],
)
def test_on_attach_a_file_that_is_gone_is_judged_by_its_name(bench, file, name):
    assert bench.names(attached(None, name=f"/gone/{file}")) == ["live", name]
