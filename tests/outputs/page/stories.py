"""Recordings with what only the page shows: phases, waits, pools, tiers and unfinished stacks."""

import struct

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from jitinject.formats.perfdata.wait_marks import STATE_SHIFT, State
from tests.harness.builders.recording import MMAP
from tests.harness.builders.shop import LIBRARY, MILLISECOND, Shop
from tests.harness.builders.story import ARENA, PID
from tests.profile.test_source_frames import KERNEL, node_story

IN_KERNEL = 1
CUT = "[stack cut: copy too short]"
HOT = "JS:price /shop/app.js:1:1"


def phases():
    """400 samples in 0.4 s. `load` stops after 0.1 s, and `flush` begins at 0.3 s."""
    story = Shop()
    story.addresses([[name, 1] for name in ("main", "load", "parse", "check", "flush")])
    for number in range(400):
        other = "load" if number < 100 else "flush" if number >= 300 else None
        name = other if other and number % 2 else ("parse", "check")[number // 2 % 2]
        story.run(f"main:1 {name}:1", 1)
    return story


def many_stacks():
    """12.5 s, with no stack twice in a bin. After 2.5 s, each hundredth sample is very heavy."""
    story = Shop()
    story.addresses([["heavy"], *([f"light{number}"] for number in range(100))])
    for number in range(12_500):
        if number >= 2500 and number % 100 == 0:
            story.run("heavy", 1, period=297 * MILLISECOND)
        else:
            story.run(f"light{number % 100}", 1)
    return story


def name_thread(story, tid, name):
    story.recording.fork(story.now, PID, PID, tid=tid)
    story.recording.comm(story.now, PID, name, tid=tid)


def wait(story, stack, milliseconds, state, **how):
    """Adds a wait, as `record --wall` marks it. The story's clock does not wait."""
    story.run(stack, 1, period=milliseconds * MILLISECOND, event=1, **how)
    record = bytearray(story.recording.records.pop())
    (misc,) = struct.unpack_from("<H", record, 4)
    struct.pack_into("<H", record, 4, misc | state << STATE_SHIFT)
    story.recording.records.append(bytes(record))


def waiting():
    """One thread runs for 200 ms, is blocked for 150 and preempted for 50. Three others idle."""
    story = Shop()
    story.recording.name_events("cpu-clock:ppp", "context-switches")
    story.addresses([[name] for name in ("main", "compute", "lock", "park")])
    for number in (1, 2, 3):
        name_thread(story, PID + 50 + number, f"idle-{number}")
        wait(story, "park", 400, State.BLOCKED, tid=PID + 50 + number)
    story.run("main compute", 100)
    wait(story, "main lock", 150, State.BLOCKED)
    story.tick(150 * MILLISECOND)
    wait(story, "main compute", 50, State.PREEMPTED)
    story.tick(50 * MILLISECOND)
    return story.run("main compute", 100)


def node(folder):
    """`node_story`, with a kernel for its samples to lie in."""
    story = node_story(folder)
    body = story.recording.pack("iiQQQ32s", -1, 0, KERNEL, 4096, KERNEL, b"[kernel.kallsyms]_text")
    story.recording.records.insert(0, story.recording.framed(MMAP, body + bytes(24), IN_KERNEL))
    return story


def pool():
    story = Shop().run("main", 10)
    for number in (1, 2, 10):
        name_thread(story, PID + 50 + number, f"exec-{number}")
        story.run(f"serve request{number}", 10, tid=PID + 50 + number)
    return story


def unfinished(folder):
    """Of 10 stacks, 3 are cut above a method, and 2 above native code."""
    story = Shop().run("main price", 5)
    library = folder / "libcopy.so"
    library.write_bytes(build([Function(b"memcpy", 8, bytes(8), 0)], Target(Machine.X86_64)))
    story.map(LIBRARY, 0x1000, str(library), pgoff=TEXT_OFFSET)
    price, note = story.addresses([[CUT], ["price"]])
    for ip in [price] * 3 + [LIBRARY + 4] * 2:
        story.sample(ip, callers=[note], period=MILLISECOND)
    return story


def with_libraries():
    story = Shop()
    for samples, stack in (
        (1, ["shop.Cart.total"]),
        (2, ["shop.Cart.total", "java.util.HashMap.get", "java.lang.String.hashCode"]),
        (3, ["shop.Cart.total", "java.util.List.forEach", "shop.Cart.add"]),
        (4, ["java.lang.Thread.run"]),
    ):
        ip, *callers = story.addresses([[name] for name in stack])
        for _ in range(samples):
            story.sample(ip, callers=callers, period=MILLISECOND)
    return story


def warming_up():
    """`HOT` is interpreted for 0.2 s and baseline code for 0.1, then optimized seven times."""
    story = Shop()
    story.addresses([["Builtin:JSEntry"]])
    for number, mark in enumerate("~^*******", 1):
        address = ARENA + 0x1000 * number
        story.load(HOT.replace("JS:", f"JS:{mark}"), address)
        for _ in range(200 if mark == "~" else 100):
            story.sample(address + 8, period=MILLISECOND)
    return story


GET_TASK = "java.util.concurrent.ThreadPoolExecutor.getTask"
PARK = "jdk.internal.misc.Unsafe.park"
LOCK = "java.util.concurrent.locks.ReentrantLock.lock"


def contended_pool():
    """Of 4 s, a thread waits from 1 s to 3 s for a lock. Three others of its pool wait for work."""
    story = Shop()
    story.recording.name_events("cpu-clock:ppp", "context-switches")
    story.addresses(
        [[name] for name in ("shop.Job.run", "shop.Stock.reserve", LOCK, PARK, GET_TASK)]
    )
    for number in (0, 1, 2, 3):
        name_thread(story, PID + 50 + number, f"exec-{number}")
    for number in (1, 2, 3):
        wait(story, f"{GET_TASK} {PARK}", 4000, State.BLOCKED, tid=PID + 50 + number)
    story.run("shop.Job.run", 1000, tid=PID + 50)
    wait(story, f"shop.Job.run shop.Stock.reserve {LOCK} {PARK}", 2000, State.BLOCKED, tid=PID + 50)
    story.tick(2000 * MILLISECOND)
    return story.run("shop.Job.run", 1000, tid=PID + 50)


def serving(story, milliseconds, has_spike):
    """All work ends in `digest`. In a spike, `export` adds 3.4 times the usual load."""
    period = MILLISECOND // 10
    story.addresses([[name] for name in ("main", "browse", "buy", "export", "encode", "digest")])
    for _ in range(milliseconds // 22):
        for caller, samples in {"browse": 3, "buy": 2, "export": 17 * has_spike}.items():
            story.run(f"main {caller} encode digest", samples, period=period)
        story.tick(17 * MILLISECOND * (not has_spike))
    return story


def spike():
    """It is quiet for 2.2 s, and then there is a spike of 1.1 s."""
    return serving(serving(Shop(), 2200, False), 1100, True)
