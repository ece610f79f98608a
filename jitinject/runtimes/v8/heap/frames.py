"""What one of V8's frames says of itself, in a sample's copy of the stack."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitinject.runtimes.reading import Seen
from jitinject.runtimes.v8.heap.objects import WORD, Heap, is_pointer

# Its words, counted from the frame pointer:
MARKER, FUNCTION, BYTECODE, BYTECODE_OFFSET = -1, -2, -4, -5
FEEDBACK = (-5, -6)


class Frame(NamedTuple):
    heap: Heap
    sample: Seen
    words: Sequence[int]
    """The whole copy."""
    top: int
    base: int
    """The numbers of the words at its stack pointer and at its frame pointer."""

    @property
    def time(self) -> int:
        return self.sample.time

    @property
    def stack(self) -> Sequence[int]:
        return self.words[self.top :]

    def word(self, place: int) -> int:
        """0 for one that is not there yet."""
        return (
            self.words[self.base + place] if self.top <= self.base + place < len(self.words) else 0
        )

    def wasm_instance(self) -> int:
        return self.word(FUNCTION) if self.word(MARKER) == 2 * self.heap.layout.wasm_frame else 0

    def witnesses(self) -> Iterator[int]:
        """Yields words that may lead to its function.

        Most closures are young, and soon moved. The collector then mends the stack, if the frame is
        still there. An unoptimized frame also has a feedback vector, which is old.
        """
        yield self.word(FUNCTION)
        if not self.top:  # It may have been called just now.
            yield self.sample.state.registers.get(self.heap.layout.registers.function, 0)
        yield from map(self.word, FEEDBACK)
        yield self.heap.words_at(self.sample.stack_pointer + WORD * (self.base + FUNCTION), 1)[0]

    def bytecode(self, is_running: bool) -> tuple[int, list[int]]:
        """Returns 0 unless it looks interpreted, and guesses for its place in the bytecode.

        It has that as of its last call. While it runs, two registers mostly have a newer one.
        """
        bytecode, offset = self.word(BYTECODE), self.word(BYTECODE_OFFSET)
        if not is_pointer(bytecode) or not is_pointer(self.word(FUNCTION)):
            return 0, []
        registers, own = self.sample.state.registers, self.heap.layout.registers
        is_live = is_running and registers.get(own.bytecode) == bytecode
        return bytecode, [registers.get(own.offset, 0)] * is_live + [offset >> 32]
