"""Some copied stacks, and the values that rules find in them."""

from typing import NamedTuple

import numpy as np

from jitinject.machines.architecture import Architecture
from jitinject.machines.expressions import evaluate
from jitinject.machines.rules import CFA, WORD, Ending, RuleTable
from jitinject.support.arrays import Array, Ints, Mask, groups

PAGE = 4096
"""Any larger page ends where one of these does."""
BELOW = -1


class Copies(NamedTuple):
    """Each sample has `sizes` words of its stack in `words`, from `firsts` on."""

    machine: Architecture
    words: Array
    firsts: Ints
    sizes: Ints
    is_full: Mask
    """Whether the stack goes on beyond the copy."""
    registers: Ints
    """A row for each sample, by the machine's numbers."""
    address_mask: int = -1
    """Takes the signature off a return address."""

    def endings_beyond(self) -> Ints:
        """How each stack ends if a rule needs what lies above its copy."""
        ends = self.registers[:, self.machine.stack_pointer] + WORD * self.sizes
        return np.select(
            [self.is_full, (ends % PAGE == 0) & (self.sizes > 0)],
            [Ending.CUT, Ending.UNTOUCHED_PAGE],
            Ending.UNKNOWN_CALLER,
        )

    def load(self, samples: Ints, addresses: Ints) -> tuple[Ints, Ints]:
        """The words there; and by how many bytes each lies above its copy, or else `BELOW`."""
        distances = addresses - self.registers[samples, self.machine.stack_pointer]
        excess = np.maximum(distances + WORD - WORD * self.sizes[samples], 0)
        excess[(distances < 0) | (distances % WORD != 0)] = BELOW
        words = self.words.take(self.firsts[samples] + distances // WORD, mode="clip")
        return words * (excess == 0), excess

    def values(
        self, table: RuleTable, samples: Ints, registers: Ints, numbers: Ints, columns: slice
    ) -> tuple[Ints, Ints]:
        """Some values of the rules `numbers`, each with its excess as in `load`."""
        values = np.take_along_axis(registers, table.registers[numbers, columns], axis=1)
        values += table.offsets[numbers, columns]
        excess = np.zeros_like(values)
        loaded = np.flatnonzero(table.loaded[numbers, columns])
        width = values.shape[1]
        values.flat[loaded], excess.flat[loaded] = self.load(
            samples[loaded // width], values.flat[loaded]
        )
        if len(rows := np.flatnonzero(table.has_expressions[numbers])):
            for number, own in groups(numbers[rows]):
                asked = rows[own]
                for column, expression in enumerate(table.expressions[number][columns]):
                    if expression:
                        found = self._evaluated(expression, samples[asked], registers[asked])
                        values[asked, column], excess[asked, column] = found
        return values, excess

    def _evaluated(self, expression: bytes, samples: Ints, registers: Ints) -> tuple[Ints, Ints]:
        lacking = np.zeros(len(samples), np.int64)

        def load(rows: Ints, addresses: Ints) -> Ints:
            words, excess = self.load(samples[rows], addresses)
            lacking[rows] = np.where(lacking[rows], lacking[rows], excess)
            return words

        values = np.zeros(len(samples), np.int64)
        excess = np.full(len(samples), BELOW)
        by_dwarf = {number: registers[:, ours] for number, ours in self.machine.from_dwarf.items()}
        for rows, results in evaluate(expression, by_dwarf, registers[:, CFA], load):
            values[rows], excess[rows] = results, lacking[rows]
        return values, excess
