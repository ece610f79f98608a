"""Built inputs, each of which grows with `count` along one axis."""

import random

from tests.harness.builders.story import ARENA, PID, SECOND, Story, write_files

CODE_SIZE = 64
LOADS_PER_SAMPLE = 10
PAGE = 4096
WIDE_ARENA = 1 << 28


def write(axis, folder, count):
    story = Story()
    axis(story, count)
    write_files(folder, story.files())


def loads(story, count):
    _start(story)
    _compile(story, ((ARENA + number * CODE_SIZE, CODE_SIZE) for number in range(count)))


def loads_at_one_address(story, count):
    """Their sizes differ, so that they half overlap."""
    _start(story)
    sizes = random.Random(1)
    _compile(story, ((ARENA, sizes.randrange(16, 1024)) for _ in range(count)))


def processes(story, count):
    for pid in range(PID, PID + count):
        story.start(pid)
        _compile(story, ((ARENA + number * CODE_SIZE, CODE_SIZE) for number in range(100)), pid)


def forks(story, count):
    loads(story, 10)
    _fork(story, count)


def forks_by_mappings(story, count):
    """The parent announces pages again, as a JIT does that flips their right to execute."""
    loads(story, 10)
    for number in range(10 * count):
        story.map(ARENA + number % 500 * PAGE, PAGE)
    _fork(story, count)


def forks_by_methods(story, count):
    loads(story, 100 * count)
    _fork(story, count)


def containers(story, count):
    """Each JIT knows itself as pid 1, so all dumps have one name."""
    for number in range(count):
        pid, arena = PID + number, ARENA + number * WIDE_ARENA
        story.start(pid, arena=arena, inner=1, file=f"{number}/jit-1.dump")
        _compile(story, [(arena, CODE_SIZE)], pid)
        story.tick(2 * SECOND)


def renamed_arena(story, count):
    """Each remap lies over as many sampled methods, with gaps between them."""
    _start(story)
    places = range(10 * count)
    _compile(story, ((ARENA + number * CODE_SIZE, CODE_SIZE) for number in places))
    for number in range(count):
        story.map(ARENA, WIDE_ARENA, f"[anon:jit-{number % 2}]")
        story.sample(ARENA + 8)


def overlapping_entries(story, count):
    """Each entry of a perf map lies in the one before it, and is sampled where it shows."""
    story.exec()
    story.map(ARENA, WIDE_ARENA)
    entries = []
    for number in range(count):
        start, size = ARENA + number * CODE_SIZE, 2 * (count - number) * CODE_SIZE
        entries.append(f"{start:x} {size:x} f{number}\n")
        story.sample(start + 8)
    story.beside[f"perf-{PID}.map"] = "".join(entries).encode()


def _start(story):
    story.start()
    story.map(ARENA, WIDE_ARENA)


def _compile(story, places, pid=PID):
    """A load at each address, of its size. One in ten is sampled."""
    for number, (address, size) in enumerate(places):
        story.load(f"f{number}", address, size, pid)
        if number % LOADS_PER_SAMPLE == 0:
            story.sample(address + 8, pid=pid)
        if number % 10_000 == 0:
            story.recording.round()


def _fork(story, count):
    """Each child is sampled once, in inherited code."""
    for pid in range(PID + 1, PID + 1 + count):
        story.fork(pid)
        story.sample(ARENA + 8, pid=pid)
