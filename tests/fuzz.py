"""Feeds mutated recordings, dumps and perf maps to `inject()`.

    python -m tests.fuzz --cases 100000 --seed 1 [--perf] [--unwinding] [--only CASE --keep FOLDER]

A case passes if it ends in time and within the memory cap, with a report or a `JitinjectError`.
Each case depends only on the seed, its number and the originals, so it can be run again alone.
"""

import argparse
import contextlib
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

from fixtures.release import ROOT
from jitinject import JitinjectError, inject
from tests.harness.builders.jvm import Jvm
from tests.harness.builders.recording import PLAIN, READ_GROUP, READ_ID, Event, Has
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, FORMS, PID, Story, write_files

FIXTURES = ROOT / "fixtures" / "recordings"
LARGEST_FIXTURE = 4 << 20
FIXTURE_SHARE = 0.03
"""A real recording takes many times as long as a built one."""
SECONDS, MEMORY, FILE_SIZE = 5, 2 << 30, 256 << 20
"""Processor time, which a busy machine does not stretch; twenty times as much may pass."""
EDGES = [0, 1, 7, 8, 16, 40, 64, 127, 255, 4096, 0xFFFF, 1 << 30, ARENA, PID]
EDGES += [(1 << bits) - less for bits in (31, 32, 56, 62, 63, 64) for less in (0, 1, 8)]


class OutOfTime(BaseException):
    pass


def eventful(story, **header):
    """A little of everything that a dump and a recording can say."""
    story.recording.time_conversion(10, 512, 0)
    story.start(**header)
    story.map(ARENA + 0x8000, 0x1000, "/gone/libc.so", build_id=bytes(range(20)))
    lines = [(0x40, 3, "/a.js"), (0x50, 4, b"\xff"), (0x48, 9, "/b.js")]
    inlined = {2: [("in", "/a.js", 7), ("g", None, 0)], 6: [("g", "/b.js", 1)]}
    for turn in range(3):
        here, event = ARENA + 0x30 * turn, turn % len(story.recording.events)
        story.sample(here + 0x20)
        story.load(f"JS:*f{turn} /a.js:1:2", here, 0x40, lines=lines, unwinding=True)
        story.load(f"g{turn}", here + 0x400, 0x20, code=b"" if turn else None, inlined=inlined)
        others = [here + 0x408, ARENA + 0x8010, ARENA + 0x5000]
        story.sample(here, callers=others, stack=others, branches=[others[:2]], event=event)
        story.map(ARENA, ARENA_SIZE << turn, old=turn == 1)
        story.recording.round()
    story.move("g2", ARENA + 0x900)
    story.recording.deferred(story.tick(), PID, [ARENA + 0x901])
    story.fork()
    story.map(ARENA + 0x2000, 0x1000, "/dev/zero (deleted)", shared=True)
    story.load("shared", ARENA + 0x2000, 0x10)
    for address in (ARENA + 0x900, ARENA + 0x460, ARENA + 0x2000, ARENA + 0x5000):
        story.sample(address, pid=CHILD)
    story.exec(CHILD)
    story.dumps[PID].close(story.stamp())
    story.beside[f"perf-{PID}.map"] = b"%x 80 stub one\n0x%X 0x800 two\r\n" % (
        ARENA + 0x5000,
        ARENA,
    )
    return story


def built_originals():
    rich = PLAIN | Has.IDENTIFIER | Has.CALLCHAIN | Has.READ | Has.RAW | Has.BRANCH_STACK
    stacks = PLAIN | Has.IDENTIFIER | Has.REGS_USER | Has.STACK_USER
    traced = eventful(Story())
    traced.recording.trace(b"trace bytes, 24 of them.")
    stories = [
        eventful(Story(order=">", arch="s390x"), machine=22),
        eventful(Story(Event(rich, READ_GROUP | READ_ID), Event(stacks))),
        eventful(Story(Event(stacks))),
        eventful(Story(Event(clock=None), dump_clock=lambda time: time + 12345678901)),
        eventful(Story(Event(clock=None), dump_clock=lambda time: 2 * time), flags=1),
        eventful(Story(Event(Has.IP | Has.TID, trailer=False))),
        traced,
    ]
    return [eventful(Story()).files(form) for form in FORMS] + [one.files() for one in stories]


def originals_to_unwind():
    """A JVM with copied stacks. Its library lies beside the recording, and is mutated too."""
    jvm = Jvm("/proc/self/cwd")
    adapter = jvm.stub("I2C/C2I adapters", "58 4c8bec 4883ec10 50 ffe1")
    stack = jvm.thread()
    stack.words = []
    jvm.take(stack.interpreted("main", 12).native("bare").deoptimized("handle").native("leaf"))
    jvm.list_methods("Plugin")
    jvm.take(stack.interpreted("price").compiled("tax"), room=16)
    jvm.take(stack.jump("adapter", adapter), words=20)
    jvm.take(stack.entering("tax"), room=16)
    return [jvm.files(form) for form in ("file", "file", "file", "compressed")]


def real_originals():
    """Each folder of fixtures that holds a `perf.data`."""
    folders = sorted(path.parent for path in FIXTURES.rglob("perf.data"))
    originals = [
        {str(f.relative_to(one)): f.read_bytes() for f in sorted(one.rglob("*")) if f.is_file()}
        for one in folders
    ]
    return [files for files in originals if sum(map(len, files.values())) <= LARGEST_FIXTURE]


def mutated(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 1, 2, 3, 8])):
        if not data:
            break
        at = dice.randrange(min(len(data), 300) if dice.random() < 0.15 else len(data))
        length, other, kind = (
            dice.choice([1, 4, 8, 16, 56, 200]),
            dice.randrange(len(data)),
            dice.random(),
        )
        if kind < 0.25:
            data[at] ^= 1 << dice.randrange(8)
        elif kind < 0.7:
            width = dice.choice([2, 4, 8, 8])
            at -= at % width * (dice.random() < 0.7)
            near = int.from_bytes(data[at : at + width], "little") + dice.randint(-64, 64)
            value = dice.choice([*EDGES, *[near] * 10]) % (1 << 8 * width)
            data[at : at + width] = struct.pack("<Q", value)[:width]
        elif kind < 0.78:
            data[at : at + length] = dice.randbytes(length)
        elif kind < 0.88:
            data[at & ~7 : (at & ~7) + length] = data[other & ~7 : (other & ~7) + length]
        elif kind < 0.93:
            data[at:at] = data[other : other + length]
        elif kind < 0.97:
            del data[at : at + length]
        else:
            del data[at:]
    return bytes(data)


def case(seed, number, built, real):
    """The files and the options of one case."""
    dice = random.Random(f"{seed}/{number}")
    files = dict(dice.choice(real if dice.random() < FIXTURE_SHARE and real else built))
    weights = [1 if name.endswith(".map") else 4 for name in files]
    for name in dice.choices(list(files), weights, k=dice.choice([1, 1, 1, 2])):
        files[name] = mutated(files[name], dice)
    switches = ("pack", "all_code", "compress", "low_memory", "all_build_ids")
    options = {name: dice.random() < 0.25 for name in switches} | {"methods": dice.random() < 0.4}
    return files, options | {"pids": [PID, CHILD] * (dice.random() < 0.1)}


def opens_in_perf(path):
    """perf also ends well where damage has made it overlook all records, so it must show some."""
    words = ["perf", "script", "-i", path, "-F", "ip,sym"]
    try:
        done = subprocess.run(words, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0 and bool(done.stdout.strip())


def outcome(folder, options, with_perf):
    """One word if all is well; else what went wrong, and where."""
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    signal.setitimer(signal.ITIMER_REAL, 20 * SECONDS)
    try:
        report = inject(folder / "perf.data", folder / "out", **options)
    except JitinjectError as error:
        capped = "out of memory" in str(error) or "ulimit" in str(error)
        return f"ran away: {error}".replace(str(folder), "") if capped else "refused"
    except (Exception, OutOfTime) as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = [one for one in frames if "site-packages" not in one.filename][-1]
        return f"{type(error).__name__} at {where.filename}:{where.lineno}: {str(error)[:80]}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    judged = with_perf and report.samples and not options["pids"]
    if judged and opens_in_perf(folder / "perf.data") and not opens_in_perf(folder / "out"):
        return "perf opens the input, but not the output"
    return "exact" if report.exact else "warned"


def set_limits():
    def out_of_time(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, out_of_time)
    signal.signal(signal.SIGALRM, out_of_time)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE, FILE_SIZE))
    warnings.simplefilter("error")  # numpy's would reach the user's terminal


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="+", help="run just these cases")
    parser.add_argument("--perf", action="store_true", help="also open input and output in perf")
    parser.add_argument("--unwinding", action="store_true", help="only copied stacks of a JVM")
    parser.add_argument("--keep", type=Path, help="copy the failing cases into this folder")
    arguments = parser.parse_args()
    built, real, counts, failures = built_originals(), real_originals(), Counter(), 0
    if arguments.unwinding:
        built, real = originals_to_unwind(), []
    set_limits()
    for done, number in enumerate(arguments.only or range(arguments.cases), 1):
        files, options = case(arguments.seed, number, built, real)
        options["methods"] |= arguments.unwinding
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), files)
            with contextlib.chdir(folder):
                result = outcome(Path(folder), options, arguments.perf)
            if " " in result:
                print(f"case {number}: {result} {options}", flush=True)
                failures, result = failures + 1, "failed"
                if arguments.keep:
                    kept = arguments.keep / f"{arguments.seed}-{number}"
                    shutil.copytree(folder, kept, dirs_exist_ok=True)
        counts[result] += 1
        if done % 5000 == 0:
            print(f"{done} cases so far: {dict(counts)}", flush=True)
    print(f"{counts.total()} cases: {dict(counts)}; {len(os.listdir('/proc/self/fd'))} files open")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
