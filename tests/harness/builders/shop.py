"""A small shop, whose figures can be checked in one's head."""

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.story import ARENA, OTHER, PID, Story

HOSTILE = (
    "</script><img src=x onerror=alert(1)>",
    "a;b \"c\" 'd' <!-- insert style -->",
    "two\nlines (/x)\n\t  1f more",
    "\x1b[31mred 12",
)
HOSTILE_THREAD = "<b>;\n'\" 7"
LIBRARY = 0x5000_0000
WORKER = PID + 50
MILLISECOND = 1_000_000


class Shop(Story):
    def __init__(self):
        event = Event(PLAIN | Has.IDENTIFIER | Has.CALLCHAIN)
        super().__init__(event, event)
        self.recording.name_events("cpu-clock:ppp", "page-faults")
        command = "perf record -g -- env --default-signal=INT shop --port 80"
        self.recording.name_command(*command.split())
        self._addresses = {}

    def run(self, stack, samples, pid=PID, period=MILLISECOND, **how):
        """`stack` is like "main:3 handle:8"."""
        ip, *callers = self.addresses([one.split(":") for one in stack.split()], pid)
        for _ in range(samples):
            self.sample(ip, pid=pid, callers=callers, period=period, **how)
        return self

    def addresses(self, frames, pid=PID):
        """Innermost first. Each frame is a name and perhaps a line."""
        if pid not in self.dumps:
            self.exec(pid, "shop" if pid == PID else "backup")
            self.announce(pid)
            self.map(ARENA, 0x100000, pid=pid)
        return [self._address(pid, *frame) for frame in frames][::-1]

    def name_worker(self, name):
        self.recording.fork(self.tick(), PID, PID, tid=WORKER)
        self.recording.comm(self.tick(), PID, name, tid=WORKER)

    def _address(self, pid, name, line=0):
        if (pid, name) not in self._addresses:
            self._addresses[pid, name] = ARENA + 0x400 * len(self._addresses)
            lines = [(8 * n, n, f"src/{name}.js") for n in range(1, 100)] if line else ()
            self.load(name, self._addresses[pid, name], 0x400, pid, lines=lines)
        return self._addresses[pid, name] + 8 * int(line) + 4


def shop():
    """1000 ms in 900 samples: those of `log` weigh twice as much."""
    story = Shop()
    story.run("main:3 handle:10 price:16 tax:4", 300).run("main:3 handle:11 price:16 tax:5", 100)
    story.run("main:3 handle:12", 100).run("main:3 handle:13 log:2", 100, period=2 * MILLISECOND)
    story.name_worker("worker")
    story.run("poll:1 walk:7 walk:7 walk:9 tax:4", 100, tid=WORKER)
    story.run("poll:1 walk:7 walk:8", 100, tid=WORKER)
    story.run("copy:2", 100, pid=OTHER)
    return story.run("main:3 grow:6", 5, event=1, period=1)


def fixed_shop():
    """Half as long. `tax` has gone, `lookup` is new, and `handle` has the same self share."""
    story = Shop()
    story.run("main:3 handle:10 price:17 lookup:2", 100).run("main:3 handle:12", 50)
    return story.run("main:3 handle:13 log:2", 350)


def deep_shop():
    """Two stacks, of 61 and 101 frames, that both end in `needle`."""
    return Shop().run("left:1 " * 60 + "needle:1", 6).run("right:1 " * 100 + "needle:2", 4)


def hostile_shop(folder):
    """The names with control characters are a library's, since a rewrite escapes those of a JIT."""
    jitted, native, story = [[name] for name in HOSTILE[:2]], HOSTILE[2:], Shop()
    functions = [Function(name.encode(), 8, bytes(8), 8 * n) for n, name in enumerate(native)]
    (library := folder / "libhostile.so").write_bytes(build(functions, Target(Machine.X86_64)))
    callers = story.addresses(jitted)
    story.map(LIBRARY, 0x1000, str(library), pgoff=TEXT_OFFSET)
    story.name_worker(HOSTILE_THREAD)
    for tid in (PID, WORKER, WORKER, WORKER):
        story.sample(LIBRARY + 12, callers=[LIBRARY + 4, *callers], tid=tid, period=MILLISECOND)
    return story
