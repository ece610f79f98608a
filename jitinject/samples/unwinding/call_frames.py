"""Reads rules from DWARF call frame information, which `.eh_frame` and `.debug_frame` hold.

Only the entry for a sampled address is decoded. That takes some 30 microseconds here, and a
millisecond or more in pyelftools, for each of the thousands of functions that a JVM is sampled in.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitinject.machines import rules
from jitinject.machines.architecture import Architecture
from jitinject.machines.dwarf_reader import Reader
from jitinject.machines.expressions import BREG0, CALL_FRAME_CFA, DEREF
from jitinject.machines.rules import CFA, NOTHING, Rule, Stop, Value
from jitinject.support.arrays import ADDRESS_LIMIT

MOST_REMEMBERED = 64
WITH_ADDRESS_SIZE = 4
"""From this version on, a common entry has two more bytes."""


class Common(NamedTuple):
    """A common information entry: what many functions share."""

    code_factor: int
    data_factor: int
    encoding: int
    is_augmented: bool
    is_signal_frame: bool
    return_column: int
    program: bytes


def parse_common(body: bytes) -> Common:
    """`body` begins with the version."""
    letters = body[1 : body.index(0, 1)]
    reader = Reader(body, len(letters) + 2 + 2 * (body[0] >= WITH_ADDRESS_SIZE))
    code_factor = reader.unsigned()
    data_factor = reader.signed()
    return_column = reader.unsigned()
    if letters[:1] not in (b"", b"z"):
        raise ValueError("an entry of an unknown kind")
    augmentation = Reader(reader.block() if letters else b"")
    encoding = 0
    for letter in letters[1:]:
        if letter == ord("R"):
            encoding = augmentation.byte()
        elif letter == ord("P"):
            augmentation.pointer(augmentation.byte())
        elif letter == ord("L"):
            augmentation.byte()
    program = body[reader.at :]
    return Common(
        code_factor, data_factor, encoding, bool(letters), b"S" in letters, return_column, program
    )


def rule_at(
    machine: Architecture, common: Common, program: bytes, start: int, address: int
) -> tuple[Rule, range]:
    """Returns the rule for an address in a function that begins at `start`, and where it holds."""
    row = _Row(machine, common, address, start)
    row.run(common.program)
    row.initial = row.saved.copy()
    row.run(program)
    end = row.location if row.location > address else ADDRESS_LIMIT
    return _rule_of(row), range(row.begins, end)


def _rule_of(row: "_Row") -> Rule:
    link = row.machine.from_dwarf[row.common.return_column]
    return_address = row.saved.get(link, None if link == rules.IP else Value(link))
    if return_address == NOTHING:
        return rules.OUTERMOST
    if not row.base or not return_address:
        return rules.UNKNOWN
    preserved = tuple(row.saved.get(one, Value(one)) or NOTHING for one in row.machine.preserved)
    caller = Stop.INTERRUPTED if row.common.is_signal_frame else Stop.CALLED_OTHER
    return Rule(row.base, return_address, preserved, caller=caller)


def _value_of(machine: Architecture, expression: bytes, first: bytes = b"") -> Value:
    """Most are a register plus an offset, or the word there. `first` gives it a start value."""
    reader = Reader(expression)
    register = machine.from_dwarf.get(reader.byte() - BREG0)
    if register is not None:
        offset = reader.signed()
        if (rest := expression[reader.at :]) in (b"", bytes([DEREF])):
            return Value(register, offset, bool(rest))
    return Value(rules.ZERO, expression=first + expression)


@dataclass
class _Row:
    """The state of a program that is run up to `address`. None is a value that we cannot follow."""

    machine: Architecture
    common: Common
    address: int
    location: int
    begins: int = 0
    base: Value | None = None
    saved: dict[int, Value | None] = field(default_factory=dict)
    initial: dict[int, Value | None] = field(default_factory=dict)
    remembered: list[tuple[Value | None, dict[int, Value | None]]] = field(default_factory=list)

    def run(self, program: bytes) -> None:
        reader = Reader(program)
        while reader.at < len(program) and self.location <= self.address:
            self.begins = self.location
            operation = reader.byte()
            kind = operation >> 6
            low_bits = operation & 0x3F
            if kind == 1:
                self.location += low_bits * self.common.code_factor
            elif kind == 2:
                self._save(low_bits, self._in_frame(reader.unsigned()))
            elif kind == 3:
                self._restore(low_bits)
            elif operation in (0x02, 0x03, 0x04):
                self.location += reader.fixed("<" + "BHI"[operation - 2]) * self.common.code_factor
            elif operation in (0x0C, 0x0D, 0x0E, 0x0F, 0x12, 0x13):
                self.base = self._new_base(operation, reader)
            elif operation:
                self._run_rare(operation, reader)

    def _new_base(self, operation: int, reader: Reader) -> Value | None:
        if operation == 0x0F:  # def_cfa_expression
            return _value_of(self.machine, reader.block())
        register, offset, *_ = self.base or Value(self.machine.stack_pointer)
        if operation in (0x0C, 0x0D, 0x12):  # def_cfa, def_cfa_register, def_cfa_sf
            register = self.machine.from_dwarf[reader.unsigned()]
        if operation in (0x0C, 0x0E):  # def_cfa, def_cfa_offset
            offset = reader.unsigned()
        elif operation in (0x12, 0x13):  # def_cfa_sf, def_cfa_offset_sf
            offset = reader.signed() * self.common.data_factor
        return Value(register, offset)

    def _run_rare(self, operation: int, reader: Reader) -> None:
        if operation == 0x0A and len(self.remembered) < MOST_REMEMBERED:  # remember_state
            self.remembered.append((self.base, self.saved.copy()))
        elif operation == 0x0B:  # restore_state
            self.base, self.saved = self.remembered.pop()
        elif operation in (0x2C, 0x2D):  # AARCH64_negate_ra_state: any address loses its signature.
            return
        elif operation == 0x2E:  # GNU_args_size
            reader.unsigned()
        elif operation == 0x06:  # restore_extended
            self._restore(reader.unsigned())
        else:
            register = reader.unsigned()
            self._save(register, self._place(operation, register, reader))

    def _place(self, operation: int, register: int, reader: Reader) -> Value | None:
        """Where an operation says that a register is kept."""
        if operation in (0x05, 0x11, 0x14, 0x15):  # offset_extended, val_offset, and their _sf
            place = self._in_frame(
                reader.signed() if operation & 0x11 == 0x11 else reader.unsigned()
            )
            return place._replace(loaded=operation < 0x14)
        if operation == 0x07:  # undefined
            return NOTHING
        if operation in (0x08, 0x09):  # same_value, register
            holder = self.machine.from_dwarf.get(
                register if operation == 0x08 else reader.unsigned()
            )
            return None if holder is None else Value(holder)
        if operation == 0x10:  # expression
            return _value_of(
                self.machine, reader.block() + bytes([DEREF]), first=bytes([CALL_FRAME_CFA])
            )
        if operation == 0x16:  # val_expression
            return _value_of(self.machine, reader.block(), first=bytes([CALL_FRAME_CFA]))
        raise ValueError("an unknown operation")

    def _in_frame(self, steps: int) -> Value:
        return rules.word_at(CFA, steps * self.common.data_factor)

    def _save(self, number: int, place: Value | None) -> None:
        if number in self.machine.from_dwarf:
            self.saved[self.machine.from_dwarf[number]] = place

    def _restore(self, number: int) -> None:
        if (register := self.machine.from_dwarf.get(number)) is not None:
            self.saved[register] = self.initial.get(register, Value(register))
