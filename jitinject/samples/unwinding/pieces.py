"""The pieces of code of a recording: loads, binaries, and memory that nothing describes.

A place is a piece's number and an offset in it, so what is worked out for one process serves all
that run the same binary.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from jitinject.codemap.binaries.finder import BinaryFinder
from jitinject.codemap.timeline.space import ROW_BITS, ROW_MASK, AddressSpace
from jitinject.machines import rules
from jitinject.machines.architecture import Architecture, Reach, Text
from jitinject.machines.rules import Rule, RuleTable, Stop
from jitinject.samples.unwinding.jit_code import JitCode, LoadedCode
from jitinject.samples.unwinding.native_code import Binary
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.ownership import NOBODY

NO_CODE, WITH_FRAME_POINTER, WITHOUT_FRAME_POINTER, FIRST_BINARY = -1, -2, -3, -4
"""Binaries count down from there. A load's number is made of its file's and its own."""
REACHES_KEPT = 8192


class Piece(Protocol):
    is_patched: bool
    """Whether its calls may go elsewhere by now."""

    def rule_at(self, offset: int, stop: Stop, thorough: bool) -> Rule: ...

    def text_at(self, offset: int) -> Text | None: ...

    def function_at(self, offset: int) -> range | None: ...

    def label(self, offset: int) -> str:
        """What to call the code in a message."""


class _Undescribed:
    is_patched = True

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def rule_at(self, offset: int, stop: Stop, thorough: bool) -> Rule:
        return self._rule

    def text_at(self, offset: int) -> None:
        return None

    def function_at(self, offset: int) -> None:
        return None

    def label(self, offset: int) -> str:
        return "code that no dump describes"


class Place(NamedTuple):
    piece: int
    offset: int


class Pieces:
    def __init__(
        self, files: Sequence[JitCode], binaries: BinaryFinder, machine: Architecture
    ) -> None:
        """`files` are those of the catalog."""
        self.machine = machine
        self.table = RuleTable(machine.preserved, machine.by_frame_pointer)
        self.answers: dict[str, dict[int, int]] = {"usual": {}, "thorough": {}, "leads": {}}
        self.reach = lru_cache(REACHES_KEPT)(self._reach)
        self._files = files
        self._binaries = binaries
        self._numbers = Numbering[tuple[bytes, int, bytes]]()
        usual = (rules.NO_CODE, machine.by_frame_pointer, rules.UNKNOWN)
        self._others: list[Piece] = [*map(_Undescribed, usual)]

    def __getitem__(self, number: int) -> Piece:
        if number < 0:
            return self._others[~number]
        return LoadedCode(self._files[number >> ROW_BITS], number & ROW_MASK)

    def in_mapping(self, space: AddressSpace, number: int) -> tuple[int, int]:
        """The piece that a mapping of a process shows, and the address of its offset 0."""
        if number == NOBODY or not (mapping := space.mappings[number]).executable:
            return NO_CODE, 0
        if mapping.anonymous:
            lacks_pointers = any(self._files[layer.file].own_frames for layer, _ in space.layers)
            return WITHOUT_FRAME_POINTER if lacks_pointers else WITH_FRAME_POINTER, 0
        piece = FIRST_BINARY - self._numbers[mapping.name, mapping.inode, mapping.build_id]
        if ~piece == len(self._others):
            self._others.append(Binary(self._binaries, self.machine, mapping, space.process.pid))
        return piece, mapping.start - mapping.pgoff % 2**62

    def missing_binaries(self) -> list[str]:
        return [one.path for one in self._others if isinstance(one, Binary) and one.is_missing]

    def _reach(self, entry: Place) -> Reach | None:
        piece = self[entry.piece]
        if not (text := piece.text_at(entry.offset)):
            return None
        if entry.piece >= 0 or not (function := piece.function_at(entry.offset)):
            return self.machine.reach_of(text, entry.offset)

        def has_frame(offset: int) -> bool:
            base = piece.rule_at(offset, Stop.INTERRUPTED, False).stack_pointer
            return base != self.machine.frameless and not base.expression  # as that of a PLT is

        return self.machine.reach_of_function(text, function, has_frame)
