"""A recording and its dumps, written together on one clock: load, sample, remap, sample."""

from tests.harness.builders.dump import Dump
from tests.harness.builders.recording import COMPRESSED, COMPRESSED2, Recording

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND

PID, CHILD, OTHER = 4_100_001, 4_100_002, 4_100_003
"""Too high for any live process, whose files in /tmp or /proc could get mixed in."""
ARENA, ARENA_SIZE = 0x7000_0000, 0x10_0000
MARKER = 0x6000_0000
GONE = "/gone"
"""The folder that markers name unless told otherwise, so the dump is found beside the input."""

FORMS = {
    "file": lambda recording: recording.as_file(),
    "pipe": lambda recording: recording.as_pipe(),
    "compressed": lambda recording: recording.as_file(COMPRESSED),
    "compressed2": lambda recording: recording.as_file(COMPRESSED2),
    "compressed-pipe": lambda recording: recording.as_pipe(COMPRESSED2),
    "directory": lambda recording: recording.as_directory(),
    "compressed-directory": lambda recording: recording.as_directory(COMPRESSED),
    "unfinished": lambda recording: recording.as_file(finished=False) + b"\x09\0\0\0\2\0\x40",
}


class Story:
    """Each step takes a millisecond. `dump_clock` turns the recording's time into the dumps'."""

    def __init__(self, *events, order="<", arch="x86_64", dump_clock=lambda time: time):
        self.recording = Recording(*events, order=order, arch=arch)
        self.now, self.dump_clock = 1000 * SECOND, dump_clock
        self.dumps, self.beside, self._code = {}, {}, {}
        self.expected = []
        """The name that each sample should get."""

    def tick(self, time=MILLISECOND):
        self.now += time
        return self.now

    def stamp(self):
        return self.dump_clock(self.tick())

    def start(self, pid=PID, *, arena=ARENA, **how):
        """A JIT starts: an exec, its dump, and its arena."""
        self.exec(pid)
        dump = self.announce(pid, **how)
        self.map(arena, ARENA_SIZE, pid=pid)
        return dump

    def announce(self, pid=PID, *, folder=GONE, inner=None, file=None, inode=0, **header):
        """`inner` is the pid that it knows itself by; `file` says where the dump is found."""
        name = f"jit-{inner or pid}.dump"
        dump = Dump(inner or pid, self.stamp(), order=self.recording.order, **header)
        self.dumps[pid] = self.beside[file or name] = dump
        self.recording.mmap(self.tick(1000), pid, MARKER, 4096, f"{folder}/{name}", inode=inode)
        return dump

    def exec(self, pid=PID, name="jit"):
        self.recording.comm(self.tick(), pid, name, is_exec=True)

    def fork(self, pid=CHILD, parent=PID):
        self.recording.fork(self.tick(), pid, parent)

    def map(self, start, size, name="//anon", pid=PID, **how):
        self.recording.mmap(self.tick(), pid, start, size, name, **how)

    def load(
        self, name, address, size=0x100, pid=PID, *, lines=(), inlined=(), unwinding=False, **how
    ):
        dump, time = self.dumps[pid], self.stamp()
        if inlined:
            dump.inlined(time, address, inlined)
        if lines:
            dump.lines(time, address, lines)
        if unwinding:
            dump.unwinding(time, size)
        dump.load(time, name, address, size, **how)
        self._code[pid, name] = dump.next_index - 1, address, size

    def move(self, name, address, pid=PID):
        index, old, size = self._code[pid, name]
        self.dumps[pid].move(self.stamp(), index, old, address, size)
        self._code[pid, name] = index, address, size

    def sample(self, ip, expect=None, pid=PID, **how):
        self.recording.sample(self.tick(), pid, ip, **how)
        self.expected.append(expect or "[unknown]")

    def files(self, form="file"):
        """The content of each file, by its path; the recording is `perf.data`."""
        files = {name: bytes(content) for name, content in self.beside.items()}
        recording = FORMS[form](self.recording)
        if isinstance(recording, dict):
            return files | {f"perf.data/{name}": data for name, data in recording.items()}
        return files | {"perf.data": recording}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
