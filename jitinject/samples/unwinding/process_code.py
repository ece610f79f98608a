"""Knows the code of one process, going by what lay at an address at the time."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from jitinject.codemap.timeline.space import ROW_BITS, ROW_MASK, AddressSpace
from jitinject.machines import rules
from jitinject.machines.architecture import Lead, Reach, Text
from jitinject.machines.rules import (
    Rule,
    RuleTable,
    Stop,
)
from jitinject.samples.unwinding.jit_code import JitCode, LoadedCode
from jitinject.samples.unwinding.native_code import MappedBinary, UnwindTables
from jitinject.support.arrays import Ints, Mask
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.repeats import GOLDEN_RATIO

MOST_TAIL_CALLS = 8
REACHES_KEPT = 8192
_MIXER = np.int64(GOLDEN_RATIO - 2**64)


class Code(Protocol):
    """A load, a mapped binary, or memory that nothing describes."""

    is_patched: bool
    """Whether its calls may go elsewhere by now."""

    def rule_at(self, address: int, stop: Stop, thorough: bool) -> Rule: ...

    def text_at(self, address: int) -> Text | None: ...

    def function_at(self, address: int) -> range | None:
        """The addresses of the function there, if they are known."""

    def label(self, address: int) -> str: ...


class _Unnamed:
    is_patched = True

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def rule_at(self, address: int, stop: Stop, thorough: bool) -> Rule:
        return self._rule

    def text_at(self, address: int) -> None:
        return None

    def function_at(self, address: int) -> None:
        return None

    def label(self, address: int) -> str:
        return "code that no dump describes"


_NO_CODE = _Unnamed(rules.NO_CODE)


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
        self._machine = machine = binaries.machine
        self._files = files
        self._binaries = binaries
        self._known: dict[str, dict[int, int]] = {"usual": {}, "thorough": {}, "leads": {}}
        self._pages: dict[int, int] = {}
        self._mapped: dict[int, Code] = {}
        self._reach = lru_cache(REACHES_KEPT)(self._reach_of)
        lacks_pointers = any(files[layer.file].own_frames for layer, _ in space.layers)
        self._unnamed = _Unnamed(rules.UNKNOWN if lacks_pointers else machine.by_frame_pointer)

    def rules_at(self, addresses: Ints, times: Ints, stops: Ints, thorough: bool = False) -> Ints:
        """The number of each address's rule. A rule is worked out once for each piece of code."""

        def number(address: int, holder: int, stop: int) -> int:
            return self.table.number(self._code(holder).rule_at(address, Stop(stop), thorough))

        holders = self._holders(addresses, times)
        keys = (addresses << 2 | stops) + holders * _MIXER
        return self._each(
            "thorough" if thorough else "usual", keys, number, addresses, holders, stops
        )

    def leads(self, returns: Ints, callees: Ints, times: Ints) -> Ints:
        """The `Lead` of the call before each return address, to the code at its callee."""
        holders = self._holders(returns, times)
        keys = ((returns * _MIXER + callees) * _MIXER + holders) * _MIXER
        return self._each("leads", keys, self._lead, returns, holders, callees, times)

    def is_code(self, addresses: Ints, times: Ints) -> Mask:
        holders, rows = np.unique(self._holders(addresses, times), return_inverse=True)
        are_code = [holder >= 0 or self._is_executable(holder) for holder in holders.tolist()]
        return np.array(are_code, np.bool_)[rows]

    def labels(self, addresses: Ints, times: Ints) -> list[str]:
        """What to call the code at each address in a message."""
        pairs = list(zip(self._holders(addresses, times).tolist(), addresses.tolist(), strict=True))
        labels = {pair: self._code(pair[0]).label(pair[1]) for pair in set(pairs)}
        return [labels[pair] for pair in pairs]

    def _each(self, topic: str, keys: Ints, answer: Callable[..., int], *columns: Ints) -> Ints:
        """Calls `answer` with a row of the `columns`, for each key that is new to the `topic`."""
        known = self._known[topic]
        different, examples, rows = np.unique(keys, return_index=True, return_inverse=True)
        answers = np.array([known.get(key, NOBODY) for key in different.tolist()], np.int64)
        if len(new := np.flatnonzero(answers == NOBODY)):
            found = list(map(answer, *(column[examples[new]].tolist() for column in columns)))
            known.update(zip(different[new].tolist(), found, strict=True))
            answers[new] = found
        return answers[rows]

    def _holders(self, addresses: Ints, times: Ints) -> Ints:
        """For each address its owner; or else -2 less the number of its mapping; or `NOBODY`."""
        answers = self.space.resolve(addresses, times)
        mappings = answers.native
        if len(unnamed := np.flatnonzero(answers.anonymous & ~answers.named)):
            mappings[unnamed] = self.space.mappings.at(addresses[unnamed], times[unnamed])[0]
        return np.where(answers.named, answers.owner, -2 - mappings)

    def _is_executable(self, holder: int) -> bool:
        return holder != NOBODY and self.space.mappings[-2 - holder].executable

    def _code(self, holder: int) -> Code:
        if holder >= 0:
            layer = self.space.layers[holder >> ROW_BITS][0]
            row = holder & ROW_MASK
            return LoadedCode(
                self._files[layer.file], int(layer.loads[row]), int(layer.starts[row])
            )
        if holder not in self._mapped:
            if not self._is_executable(holder):
                self._mapped[holder] = _NO_CODE
            elif (mapping := self.space.mappings[-2 - holder]).anonymous:
                self._mapped[holder] = self._unnamed
            else:
                self._mapped[holder] = MappedBinary(self._binaries, mapping, self.space.process.pid)
        return self._mapped[holder]

    def _holder_at(self, address: int, time: int) -> int:
        """Binaries stay where they are, so their pages are asked about only once."""
        page = address % 2**63 >> 12
        if (holder := self._pages.get(page)) is None:
            holder = int(self._holders(np.array([address % 2**63]), np.array([time]))[0])
            if holder < 0 and isinstance(self._code(holder), MappedBinary):
                self._pages[page] = holder
        return holder

    def _lead(self, address: int, holder: int, callee: int, time: int) -> Lead:
        caller = self._code(holder)
        if not (text := caller.text_at(address)):
            return Lead.NO_CALL if caller is _NO_CODE else Lead.PERHAPS
        target = self._machine.call_before(text, address)
        if isinstance(target, Lead):
            return target
        return Lead.PERHAPS if caller.is_patched else self._lead_from(target, callee, time)

    def _lead_from(self, target: int, callee: int, time: int) -> Lead:
        """Follows the function at `target`, and those to which it hands over."""
        lead = Lead.ELSEWHERE
        entries = [target]
        is_native = self._holder_at(callee, time) < 0
        for entry in entries:
            holder = self._holder_at(entry, time)
            function = self._code(holder).function_at(entry)
            if function and function.start <= callee <= function.stop:
                return Lead.SURELY
            if not (reach := self._reach(holder, entry)):
                return Lead.PERHAPS
            if callee in reach.addresses:
                return Lead.SURELY
            # An interpreter jumps to JIT code as it does to its own cases.
            if reach.is_open or not is_native:
                lead = Lead.PERHAPS
            for jump in reach.jumps:
                extent = self._code(holder).function_at(jump)
                if (start := extent.start if extent else jump) not in entries:
                    entries.append(start)
            if len(entries) > MOST_TAIL_CALLS:
                return Lead.PERHAPS
        return lead

    def _reach_of(self, holder: int, entry: int) -> Reach | None:
        code = self._code(holder)
        if not (text := code.text_at(entry)):
            return None
        if holder >= 0 or not (function := code.function_at(entry)):
            return self._machine.reach_of(text, entry)

        def has_frame(address: int) -> bool:
            base = code.rule_at(address, Stop.INTERRUPTED, False).stack_pointer
            return base != self._machine.frameless and not base.expression  # as that of a PLT is

        return self._machine.reach_of_function(text, function, has_frame)
