"""Finds the rule for each address of one process, going by what lay there at the time."""

from collections.abc import Sequence

import numpy as np

from jitinject.arrays import Ints
from jitinject.arrays.ownership import NOBODY
from jitinject.arrays.repeats import GOLDEN_RATIO
from jitinject.timeline.space import ROW_BITS, ROW_MASK, AddressSpace
from jitinject.unwinding import rules
from jitinject.unwinding.jit_code import JitCode
from jitinject.unwinding.native_code import UnwindTables
from jitinject.unwinding.rules import Rule, RuleTable, Stop


class ProcessCode:
    def __init__(
        self,
        space: AddressSpace,
        files: Sequence[JitCode],
        binaries: UnwindTables,
        table: RuleTable,
    ) -> None:
        """`files` are those of the catalog."""
        self.space = space
        self.table = table
        self._files = files
        self._binaries = binaries
        self._numbers: dict[int, int] = {}
        is_jvm = any(files[layer.file].has_frame_sizes for layer, _ in space.layers)
        self._of_unnamed_code = rules.UNKNOWN if is_jvm else rules.FRAME_POINTER

    def rules_at(self, addresses: Ints, times: Ints, stops: Ints) -> Ints:
        """The number of each address's rule. A rule is worked out once for each piece of code."""
        holders = self._holders(addresses, times)
        keys = (addresses << 2 | stops) + holders * np.int64(GOLDEN_RATIO - 2**64)
        different, examples, rows = np.unique(keys, return_index=True, return_inverse=True)
        numbers = np.array([self._numbers.get(key, NOBODY) for key in different.tolist()], np.int64)
        if len(new := np.flatnonzero(numbers == NOBODY)):
            asked = (column[examples[new]].tolist() for column in (addresses, holders, stops))
            found = [self.table.number(self._rule(*one)) for one in zip(*asked, strict=True)]
            self._numbers.update(zip(different[new].tolist(), found, strict=True))
            numbers[new] = found
        return numbers[rows]

    def _holders(self, addresses: Ints, times: Ints) -> Ints:
        """For each address its owner; or else -2 less the number of its mapping; or `NOBODY`."""
        answers = self.space.resolve(addresses, times)
        mappings = answers.native
        if len(unnamed := np.flatnonzero(answers.anonymous & ~answers.named)):
            mappings[unnamed] = self.space.mappings.at(addresses[unnamed], times[unnamed])[0]
        return np.where(answers.named, answers.owner, -2 - mappings)

    def _rule(self, address: int, holder: int, how_stopped: int) -> Rule:
        stop = Stop(how_stopped)
        if holder >= 0:
            layer = self.space.layers[holder >> ROW_BITS][0]
            row = holder & ROW_MASK
            offset = address - int(layer.starts[row])
            return self._files[layer.file].rule_at(int(layer.loads[row]), offset, stop)
        if holder == NOBODY or not (mapping := self.space.mappings[-2 - holder]).executable:
            return rules.NO_CODE
        if mapping.anonymous:
            return self._of_unnamed_code
        return self._binaries.rule_at(mapping, self.space.process.pid, address, stop)
