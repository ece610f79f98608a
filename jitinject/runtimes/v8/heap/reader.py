"""Follows the frame pointers in each sample of a Node process, while its objects still exist.

| a frame runs | we read | and write |
| --- | --- | --- |
| compiled code | the object around its address | a load in a dump, as V8 would have |
| the interpreter | the bytecode that the frame points to | its line, in the frame log |

The stacks themselves are unwound later, like those of any process with a dump.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from jitinject.formats.read_frames import NONE
from jitinject.machines.rules import IP
from jitinject.runtimes.reading import Loaded, Notebook, Reader, Seen, Subject
from jitinject.runtimes.v8.heap import layouts
from jitinject.runtimes.v8.heap.bytecodes import Bytecodes
from jitinject.runtimes.v8.heap.compiled import Compiled
from jitinject.runtimes.v8.heap.functions import Functions
from jitinject.runtimes.v8.heap.layouts import BYTECODE, BYTECODE_OFFSET, FUNCTION, Layout
from jitinject.runtimes.v8.heap.objects import WORD, Heap, is_pointer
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
        heap = Heap(subject.read, layout)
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

        `top` and `frame` are the numbers of the words at a frame's two pointers.
        """
        words = memoryview(sample.state.stack).cast("Q")
        bottom, code = sample.stack_pointer, self._code
        address, top, frame = self._innermost(sample, len(words))
        running = -1 if top else frame
        if not top:
            address, top = self._with_frame(sample, words, address, frame)
        while top <= frame < len(words) - 1:
            path = NONE
            if frame + BYTECODE_OFFSET >= top and not words[frame + BYTECODE_OFFSET] & 0xFFFF_FFFF:
                path = self._interpreted(sample, words, frame, frame == running)
            if path != NONE:
                self._in_interpreter.update([address] if top else [])
                yield bottom + WORD * top, path
            elif top and address - 1 not in code.settled and address - 1 not in code.in_binaries:
                witnesses = self._witnesses(sample, words, frame)
                code.meet(address - 1, sample.time, witnesses, words[top:])
            address, top, frame = words[frame + 1], frame + 2, (words[frame] - bottom) // WORD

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

    def _with_frame(
        self, sample: Seen, words: Sequence[int], address: int, frame: int
    ) -> tuple[int, int]:
        """Running code may have no frame. Returns the address and top of the one that has."""
        called = sample.state.registers.get(self._layout.registers.function, 0)
        witnesses = chain(self._witnesses(sample, words, frame), [called])
        self._code.meet(address, sample.time, witnesses, words)
        for top, word in enumerate(words[: min(max(frame, 0), FRAMELESS)], 1):
            if word in self._in_interpreter:
                return word, top
            self._code.meet(
                word - 1, sample.time, self._witnesses(sample, words, frame), words[top:]
            )
        return address, 0

    def _interpreted(self, sample: Seen, words: Sequence[int], frame: int, is_running: bool) -> int:
        """A frame has its place as of its last call. While it runs, registers have a newer one."""
        bytecode, closure = words[frame + BYTECODE], words[frame + FUNCTION]
        if not is_pointer(bytecode) or not is_pointer(closure):
            return NONE
        registers, own = sample.state.registers, self._layout.registers
        places = [words[frame + BYTECODE_OFFSET] >> 32]
        if is_running and registers.get(own.bytecode) == bytecode:
            places.insert(0, registers.get(own.offset, 0))
        return self._bytecodes.path_of(bytecode, self._witnesses(sample, words, frame), places)

    def _witnesses(self, sample: Seen, words: Sequence[int], frame: int) -> Iterator[int]:
        """Yields words that may lead to a frame's function.

        Most closures are young, and soon moved. The collector then mends the stack, if the frame is
        still there. An unoptimized frame also has a feedback vector, which is old.
        """
        if 0 <= frame + FUNCTION < len(words):
            yield words[frame + FUNCTION]
            yield from words[max(frame + BYTECODE_OFFSET - 1, 0) : max(frame + BYTECODE, 0)]
            now = self._subject.read(sample.stack_pointer + WORD * (frame + FUNCTION), WORD)
            yield int.from_bytes(now, "little")
