"""Follows the frame pointers in each sample of a Node process, while its objects still exist.

| a frame runs | we read | and write |
| --- | --- | --- |
| compiled code | the object around its address | a load in a dump, as V8 would have |
| the interpreter | the bytecode that the frame points to | its line, in the frame log |

The stacks themselves are unwound later, like those of any process with a dump.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from jitinject.formats.read_frames import AS_FAR_AS_WALKED, NONE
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
ADDRESSES_KEPT = 1 << 15

Place = tuple[int, int, int]
"""A frame's address, and the numbers of the words at its stack pointer and its frame pointer."""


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
        self._is_foreign = lru_cache(ADDRESSES_KEPT)(self._lies_in_another_binary)

    def forked(self, child: Subject) -> "NodeReader":
        return NodeReader(child, self._node, self._layout, self._notebook)

    def look_again(self) -> bool:
        return False

    def take(self, samples: Sequence[Seen]) -> None:
        if self._subject.writes_a_dump:
            return
        self._heap.round = samples[0].time
        self._code.settled.clear()
        log = self._notebook.frames
        for sample in samples:
            link = NONE
            for stack_pointer, path in reversed(list(self._interpreted_frames(sample))):
                link = log.link(link, stack_pointer, path)
            log.sample(sample.time, sample.tid, link, AS_FAR_AS_WALKED, False)

    def _interpreted_frames(self, sample: Seen) -> Iterator[tuple[int, int]]:
        """Yields the stack pointer and the path of each, and meets the code of all frames."""
        words = memoryview(sample.state.stack).cast("Q")
        code, heap = self._code, self._heap
        for address, top, base in self._frames(sample, words):
            if is_running := not top:
                address, top = self._past_frameless(Frame(heap, sample, words, 0, base), address)
            elif address not in code.settled and address not in code.in_binaries:
                code.meet(address, Frame(heap, sample, words, top, base))
            if base + BYTECODE_OFFSET >= top and _is_offset(words[base + BYTECODE_OFFSET]):
                if code.is_javascript(address):  # A loop was optimized in its interpreted frame.
                    continue
                frame = Frame(heap, sample, words, top, base)
                if (path := self._bytecodes.path_of(frame, is_running)) != NONE:
                    yield sample.stack_pointer + WORD * top, path

    def _frames(self, sample: Seen, words: Sequence[int]) -> Iterator[Place]:
        """Yields Node's own frames. Other binaries need not keep the frame pointer."""
        bottom = sample.stack_pointer
        address, top = sample.state.registers[IP], 0
        base = (sample.frame_pointer - bottom) // WORD
        while True:
            if self._is_foreign(address) or not top <= base < len(words) - 1:
                if not (found := self._by_tables(sample, words, (address, top, base))):
                    return
                address, top, base = found
            yield address, top, base
            address = words[base + 1] & self._subject.address_mask
            top, base = base + 2, (words[base] - bottom) // WORD

    def _by_tables(self, sample: Seen, words: Sequence[int], start: Place) -> Place | None:
        """Finds the next of Node's frames. Where the way is lost, old names must not stand."""
        address, top, base = start
        bottom = sample.stack_pointer
        below = (address, bottom + WORD * top, bottom + WORD * base) if top else None
        for frame in self._subject.frames(sample.state, below):
            if not frame:
                for word in filter(self._subject.is_in_arena, words[max(top - 1, 0) :]):
                    self._code.check(word, sample.time)
                break
            own_top, own_base = (
                (one - bottom) // WORD for one in (frame.start, frame.registers[0])
            )
            is_further = top < own_top or (not own_top and frame.address != address)
            if (
                is_further
                and own_top <= own_base < len(words) - 1
                and not self._is_foreign(frame.address)
            ):
                return frame.address, own_top, own_base
        return None

    def _lies_in_another_binary(self, address: int) -> bool:
        binary = self._subject.binary_at(address)
        return binary is not None and binary.shared is not self._node.shared

    def _past_frameless(self, frame: Frame, address: int) -> tuple[int, int]:
        """Running code may have no frame. Returns the address and top of the one that has.

        That is sure only for an interpreted frame, which holds no other addresses of code.
        """
        self._code.meet(address, frame)
        found = address, 0
        if link := frame.sample.link & self._subject.address_mask:
            if self._subject.is_in_arena(link) or self._subject.binary_at(link):
                self._code.meet(link, frame)
            return found
        for top, word in enumerate(frame.words[: min(frame.base, FRAMELESS)], 1):
            if self._subject.is_in_arena(word) or self._subject.binary_at(word):
                self._code.meet(word, frame._replace(top=top))
                found = word, top
        return found


def _is_offset(word: int) -> bool:
    """A small integer, other than 0."""
    return word > 0 == word & 0xFFFF_FFFF
