"""The reader of Python's frames, on this very process, and on damaged copies of its memory."""

import ctypes
import json
import os
import random
import sys
import threading
from types import SimpleNamespace

import pytest
import zstandard

from fixtures import pythons
from fixtures.workloads import call
from jitinject.formats.read_frames import NONE, FrameLog, read_frames
from jitinject.runtimes.cpython import layouts, line_tables
from jitinject.runtimes.cpython.code_objects import Code, CodeObjects, Types
from jitinject.runtimes.cpython.interpreter import LATE, Interpreter
from jitinject.runtimes.cpython.lookout import Lookout
from jitinject.runtimes.cpython.threads import Threads
from jitinject.runtimes.reading import NativeFrame
from jitinject.support.errors import Unavailable
from jitinject.support.source import Source
from tests.harness.judges import need

RUNTIME = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
TYPES = Types(id(type((lambda: 0).__code__)), id(str), id(bytes))


class OwnMemory:
    """With `chance`, some words are replaced: by zero, a huge number, or a pointer seen before."""

    pid = os.getpid()

    def __init__(self, chance=None):
        self.chance = chance
        self.seen = [0, 1, 2**63, 2**64 - 8]

    def read(self, address, size):
        assert size <= 4 << 20
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            try:
                data = bytearray(os.pread(memory.fileno(), size, address))
            except (OSError, OverflowError):
                return b""
        words = memoryview(data)[: len(data) & -8].cast("Q")
        self.seen += [address]
        for _ in range(len(words) // 20 + 1 if self.chance and words else 0):
            if self.chance.random() < 0.1:
                pool = self.chance.choice([self.seen, self.seen[:4], words])
                words[self.chance.randrange(len(words))] = self.chance.choice(pool)
        return bytes(data)


def reader_of(memory):
    layout = layouts.layout_for(sys.hexversion, OwnMemory().read(RUNTIME, layouts.TABLE_SIZE))
    codes = CodeObjects(memory, layout, TYPES, FrameLog())
    threads = Threads(memory, layout, RUNTIME, codes)
    threads.list_anew()
    return layout, codes, threads


@pytest.fixture
def waiting():
    """A thread that waits below a call from C."""
    held = threading.Lock()
    held.acquire()
    arrived = threading.Event()

    def innermost():
        arrived.set() or held.acquire()

    thread = threading.Thread(target=lambda: sorted([1], key=lambda _: innermost()))
    thread.start()
    arrived.wait()
    while sys._current_frames()[thread.ident].f_code is not innermost.__code__:
        pass
    yield thread.ident
    held.release()
    thread.join()


def test_a_reading_and_the_lookout_agree_with_pythons_own_frames(waiting):
    layout, _, threads = reader_of(OwnMemory())
    frame, names = sys._current_frames()[waiting], []
    innermost = frame.f_code
    while frame:
        names.insert(0, frame.f_code.co_qualname)
        frame = frame.f_back
    segments = threads.segments(waiting)
    assert [code.name for one in segments for code, _ in one.frames] == names
    assert len(segments[-1].frames) == 2

    lookout = Lookout(layout)
    lookout.want(id(innermost), is_urgent=True)
    assert list(lookout.look(threads, waiting, segments)) == segments[-1:]
    assert not lookout.wants_any


def test_damaged_memory_gives_no_error(waiting):
    whole = reader_of(OwnMemory())[2].segments(waiting)
    outcomes = set()
    for seed in range(150):
        memory = OwnMemory(random.Random(seed))
        layout, codes, threads = reader_of(memory)
        outcomes.add(sum(len(one.frames) for one in threads.segments(waiting)))
        lookout = Lookout(layout)
        for code, _ in whole[-1].frames:
            lookout.want(code.address, is_urgent=True)
            codes.found_around(code.start + 2, memory.seen[-20:])
            codes.known_around(code.start + 2)
        list(lookout.look(threads, waiting, whole))
    assert len(outcomes) > 2


def test_a_dead_objects_array_of_copies_is_not_believed():
    class Memory:
        def read(self, address, size):
            words = {0x1010: [0x5000], 0x5000: [2], 0x5008: [first, 0x9000]}[address]
            return b"".join(word.to_bytes(8, "little") for word in words)

    codes = CodeObjects(Memory(), layouts.OFFSETS[12]._replace(copies=16), TYPES, FrameLog())
    for first, offset in ((0x1100, 4), (0x8000, None)):  # noqa: B007
        code = Code(0x1000, (), "f", "a.py", 0x1100, 64, 0, b"")
        assert codes.offset_in(code, 0x9004) == offset


@pytest.mark.parametrize(("delay", "is_named"), [(LATE, True), (LATE + 1, False)])
def test_code_that_is_first_read_late_is_not_believed(delay, is_named):
    code = Code(0x1000, (), "f", "a.py", 0x1100, 64, 0, b"", learned=delay)
    codes = SimpleNamespace(known_around=lambda _: (code, 4), line=lambda *_: 7)
    interpreter = Interpreter(
        SimpleNamespace(symbols=lambda _: {}, symbol=lambda _: None, shared={}), range(0)
    )
    position = interpreter.position(
        NativeFrame(0, 0, 0, (0x1104,), None), SimpleNamespace(time=0), codes, ()
    )
    assert position == ((code, 7) if is_named else None)


def test_any_bytes_are_a_table_of_lines():
    chance = random.Random(0)
    for minor in (10, 11) * 200:
        ends, lines = line_tables.decoded(chance.randbytes(chance.randrange(40)), 1, minor)
        assert ends == sorted(ends) and len(ends) == len(lines)


LINES = """
import json, sys
def tables(code):
    yield code.co_linetable.hex(), code.co_firstlineno, list(code.co_lines())
    for one in code.co_consts:
        yield from tables(one) if hasattr(one, "co_lines") else ()
import argparse
print(json.dumps(list(tables(compile(open(argparse.__file__).read(), "", "exec")))))
"""


@pytest.mark.slow
@pytest.mark.parametrize("python", pythons.PYTHONS)
def test_lines_are_those_that_python_gives(python):
    minor = int(python[8:10])
    for table, first, ranges in json.loads(call(need(python), "-c", LINES)):
        ends, lines = line_tables.decoded(bytes.fromhex(table), first, minor)
        for start, end, line in ranges:
            for offset in range(start, end, 2):
                assert next(one for at, one in zip(ends, lines, strict=True) if at > offset) == (
                    line or 0
                )


FIELDS = {
    "interpreters": "_PyRuntimeState, interpreters.head",
    "next_interpreter": "PyInterpreterState, next",
    "threads": "PyInterpreterState, threads.head",
    "next_thread": "PyThreadState, next",
    "thread_id": "PyThreadState, thread_id",
    "current": "PyThreadState, cframe",
    "previous": "_PyInterpreterFrame, previous",
    "code": "_PyInterpreterFrame, f_code",
    "instruction": "_PyInterpreterFrame, prev_instr",
    "owner": "_PyInterpreterFrame, owner",
    "name": "PyCodeObject, co_qualname",
    "file": "PyCodeObject, co_filename",
    "lines": "PyCodeObject, co_linetable",
    "first_line": "PyCodeObject, co_firstlineno",
    "bytecode": "PyCodeObject, co_code_adaptive",
}
IN_310 = {
    "threads": "PyInterpreterState, tstate_head",
    "previous": "PyFrameObject, f_back",
    "code": "PyFrameObject, f_code",
    "instruction": "PyFrameObject, f_lasti",
    "owner": "PyObject, ob_refcnt",  # It has none.
    "name": "PyCodeObject, co_name",
    "bytecode": "PyCodeObject, co_code",
}
HEADERS = "stddef Python frameobject internal/pycore_runtime internal/pycore_interp"


@pytest.mark.slow
@pytest.mark.parametrize("minor", layouts.OFFSETS)
def test_the_offsets_of_old_versions_are_those_of_their_headers(tmp_path, minor):
    fields = FIELDS | (IN_310 if minor == 10 else {})
    headers = HEADERS.split() + ["internal/pycore_frame"] * (minor > 10)
    text = "#define Py_BUILD_CORE\n" + "".join(f"#include <{one}.h>\n" for one in headers)
    for name, field in fields.items():
        offset = getattr(layouts.OFFSETS[minor], name)
        text += f'_Static_assert(offsetof({field}) == {offset}, "{name}");\n'
    where = "import sysconfig; print(sysconfig.get_path('include'))"
    include = call(need(f"python3.{minor}"), "-c", where).decode().strip()
    call("cc", "-fsyntax-only", "-I", include, "-x", "c", "-", input=text.encode())


def stored(path):
    with path.open("rb") as file:
        return read_frames(Source(path.name, file.fileno(), path.stat().st_size))


def test_a_file_of_frames_is_good_up_to_where_it_breaks_off(tmp_path):
    log, path, sizes = FrameLog(), tmp_path / "a.frames", []
    with path.open("wb") as file:
        for save in range(3):
            for time in range(save * 5000, (save + 1) * 5000):
                link = log.link(NONE, 80, log.path(NONE, log.line("py::f", "a.py", time % 7)))
                log.sample(time, 1, link, 0, True)
            log.save(file.fileno())
            sizes.append(path.stat().st_size)
    assert len(stored(path).samples) == 15_000
    os.truncate(path, sizes[-1] - 1)
    assert len(stored(path).samples) == 10_000


@pytest.mark.parametrize(
    "change",
    [
        {"paths": [[0, 0]]},
        {"paths": [[-1, 1]]},
        {"links": [[-1, 80, 5, -1]]},
        {"samples": [[1, 1, 1, 0, 1]]},
        {"samples": [[2**70] * 5]},
        {"lines": [[1, 2, 3]]},
        {"kept": "text"},
    ],
)
def test_a_damaged_file_of_frames_is_refused(tmp_path, change):
    sound = {
        "lines": [["py::f", "a.py", 1]], "paths": [[-1, 0]], "links": [[-1, 80, 0, -1]],
        "kept": [], "samples": [[1, 1, 0, 0, 1]],
    }  # fmt: skip
    for name, tables in (("sound", sound), ("damaged", sound | change)):
        (tmp_path / name).write_bytes(zstandard.compress(json.dumps(tables).encode() + b"\n"))
    assert len(stored(tmp_path / "sound").samples) == 1
    with pytest.raises(Unavailable, match="damaged"):
        stored(tmp_path / "damaged")
