"""Follows the frame pointers in each sample of a Node process, while its objects still exist.

| a frame runs | we read | and write |
| --- | --- | --- |
| compiled code | the object around its address | a load in a dump, as V8 would have |
| the interpreter | the bytecode that the frame points to | its line, in the frame log |

The stacks themselves are unwound later, like those of any process with a dump.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from jitinject.formats.read_frames import NONE
from jitinject.machines.rules import IP
from jitinject.runtimes.reading import Loaded, Notebook, Reader, Seen, Subject
from jitinject.runtimes.v8.heap import layouts
from jitinject.runtimes.v8.heap.bytecodes import Bytecodes
from jitinject.runtimes.v8.heap.compiled import Compiled
from jitinject.runtimes.v8.heap.frames import BYTECODE_OFFSET, Frame
from jitinject.runtimes.v8.heap.functions import Functions
from jitinject.runtimes.v8.heap.layouts import Layout
from jitinject.runtimes.v8.heap.objects import WORD, Heap
from jitinject.runtimes.v8.heap.sampled_code import SampledCode
from jitinject.runtimes.v8.script_origins import ScriptOrigins

FRAMELESS = 12
"""Code without a frame has its return address among so many words at the top of the stack."""
MOST_NATIVE = 64
"""Frames of other binaries, before one of Node's."""


def reader_for(subject: Subject, binary: Loaded, notebook: Notebook) -> Reader | None:
    if not binary.symbol(layouts.PREFIX + b"SmiTag"):
        return None
    if "layout" not in binary.shared:
        binary.shared["layout"] = layouts.layout_of(binary, subject)
    layout = binary.shared["layout"]
    assert isinstance(layout, Layout)
    return NodeReader(subject, binary, layout, notebook)


class NodeReader:
    can_wait = False

    def __init__(self, subject: Subject, node: Loaded, layout: Layout, notebook: Notebook) -> None:
        self._subject = subject
        self._node = node
        self._layout = layout
        self._notebook = notebook
        self._heap = heap = Heap(subject.read, layout)
        origins = ScriptOrigins(notebook.files_of(subject), float("inf"), notebook.warn)
        functions = Functions(heap, origins)
        self._bytecodes = Bytecodes(heap, functions, notebook.frames)
        compiled = Compiled(heap, functions, self._bytecodes)
        self._code = SampledCode(subject, node, heap, compiled, notebook)
        self._in_interpreter: set[int] = set()
        """Return addresses."""

    def forked(self, child: Subject) -> "NodeReader":
        return NodeReader(child, self._node, self._layout, self._notebook)

    def look_again(self) -> bool:
        return False

    def take(self, samples: Sequence[Seen]) -> None:
        if self._subject.writes_a_dump:
            return
        self._code.begin_round()
        self._bytecodes.checked.clear()
        log = self._notebook.frames
        for sample in samples:
            link = NONE
            for stack_pointer, path in reversed(list(self._interpreted_frames(sample))):
                link = log.link(link, stack_pointer, path)
            log.sample(sample.time, sample.tid, link, 0, False)

    def _interpreted_frames(self, sample: Seen) -> Iterator[tuple[int, int]]:
        """Yields the stack pointer and the path of each, and meets the code of the others.

        `top` and `base` are the numbers of the words at a frame's two pointers.
        """
        words = memoryview(sample.state.stack).cast("Q")
        bottom, code, heap = sample.stack_pointer, self._code, self._heap
        address, top, base = self._innermost(sample, len(words))
        running = -1 if top else base
        if not top:
            address, top = self._with_frame(Frame(heap, sample, words, 0, base), address)
        while top <= base < len(words) - 1:
            path = NONE
            if base + BYTECODE_OFFSET >= top and _is_offset(words[base + BYTECODE_OFFSET]):
                frame = Frame(heap, sample, words, top, base)
                bytecode, places = frame.bytecode(is_running=base == running)
                path = self._bytecodes.path_of(bytecode, frame.witnesses(), places)
            if path != NONE:
                self._in_interpreter.update([address] if top else [])
                yield bottom + WORD * top, path
            elif top and address - 1 not in code.settled and address - 1 not in code.in_binaries:
                code.meet(address - 1, Frame(heap, sample, words, top, base))
            address, top, base = words[base + 1], base + 2, (words[base] - bottom) // WORD

    def _innermost(self, sample: Seen, size: int) -> tuple[int, int, int]:
        """Steps out of other binaries, which need not keep the frame pointer."""
        bottom = sample.stack_pointer
        address, pointer = sample.state.registers[IP], sample.frame_pointer
        if self._is_foreign(address) or not 0 <= pointer - bottom < WORD * size:
            for frame in islice(self._subject.frames(sample.state), MOST_NATIVE):
                is_inside = frame and frame.start <= frame.registers[0] < bottom + WORD * size
                if frame and is_inside and not self._is_foreign(frame.address):
                    top = (frame.start - bottom) // WORD
                    return frame.address, top, (frame.registers[0] - bottom) // WORD
        return address, 0, (pointer - bottom) // WORD

    def _is_foreign(self, address: int) -> bool:
        binary = self._subject.binary_at(address)
        return binary is not None and binary.shared is not self._node.shared

    def _with_frame(self, frame: Frame, address: int) -> tuple[int, int]:
        """Running code may have no frame. Returns the address and top of the one that has."""
        self._code.meet(address, frame)
        for top, word in enumerate(frame.words[: min(max(frame.base, 0), FRAMELESS)], 1):
            if word in self._in_interpreter:
                return word, top
            self._code.meet(word - 1, frame._replace(top=top))
        return address, 0


def _is_offset(word: int) -> bool:
    """A small integer, other than 0."""
    return word > 0 == word & 0xFFFF_FFFF
