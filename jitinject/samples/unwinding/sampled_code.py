"""Answers the walk's questions about addresses, for the samples of many processes at once.

Invariant: most cells keep their code from some time up to a process's last sample. One table has
those of all processes, so a step of the walk is one search. Only the rest is asked of each process.

    process 0   | libc, since 1 | load 7, since 4 | ? |       asked   (0, in libc) at 9    the table
    process 1   | libc, since 6 | ? |                                 (0, in load 7) at 3  its space
"""

from collections.abc import Callable, Sequence

import numpy as np

from jitinject.codemap.timeline.space import ROW_BITS, AddressSpace
from jitinject.machines.architecture import Lead
from jitinject.machines.rules import Stop
from jitinject.samples.unwinding.pieces import FIRST_BINARY, NO_CODE, Pieces, Place
from jitinject.support.arrays import ADDRESS_LIMIT, NEVER, Ints, Mask, distinct, groups, joined
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.arrays.repeats import mixed

MOST_PROCESSES = 100
"""Their numbers stand above the bits of an address."""
CELLS_OF_A_PROCESS, CELLS_FOR_A_SAMPLE = 8192, 50
"""With more cells, a process would cost more in the table than it saves."""
MOST_TAIL_CALLS = 8


class SampledCode:
    def __init__(self, pieces: Pieces, spaces: Sequence[AddressSpace], times: list[Ints]) -> None:
        """Each space has the `times` of its samples. Samples are numbered in that order."""
        self.table = pieces.table
        self.processes = np.repeat(np.arange(len(spaces)), list(map(len, times)))
        self._pieces = pieces
        self._spaces = spaces
        self._times = joined(times)
        self._cells, self._since, self._piece_of_cell, self._base_of_cell = map(
            np.concatenate, zip(*map(self._settled, range(len(spaces)), times), strict=True)
        )

    def rules_at(self, addresses: Ints, samples: Ints, stops: Ints, thorough: bool = False) -> Ints:
        """The number of each address's rule. A rule is worked out once for each place."""

        def number(piece: int, offset: int, stop: int) -> int:
            return self.table.number(self._pieces[piece].rule_at(offset, Stop(stop), thorough))

        pieces, offsets = self.places(addresses, samples)
        keys = mixed(pieces, offsets << 2 | stops)
        return self._each("thorough" if thorough else "usual", keys, number, pieces, offsets, stops)

    def leads(self, returns: Ints, callees: Ints, samples: Ints) -> Ints:
        """The `Lead` of the call before each return address, to the code at its callee."""
        places = *self.places(returns, samples), *self.places(callees, samples)
        return self._each("leads", mixed(*places), self._lead, *places, returns, samples)

    def is_code(self, addresses: Ints, samples: Ints) -> Mask:
        found: Mask = self.places(addresses, samples)[0] != NO_CODE
        return found

    def labels(self, addresses: Ints, samples: Ints) -> list[str]:
        places = list(zip(*(one.tolist() for one in self.places(addresses, samples)), strict=True))
        labels = {place: self._pieces[place[0]].label(place[1]) for place in set(places)}
        return [labels[place] for place in places]

    def places(self, addresses: Ints, samples: Ints) -> tuple[Ints, Ints]:
        """The piece at each address when its sample was taken, and the offset in that."""
        processes, times = self.processes[samples], self._times[samples]
        keys = processes * ADDRESS_LIMIT + addresses.clip(0, ADDRESS_LIMIT - 1)
        cells = self._cells.searchsorted(keys, "right") - 1
        pieces, bases = self._piece_of_cell[cells], self._base_of_cell[cells]
        if len(rest := np.flatnonzero(times < self._since[cells])):
            for process, own in groups(processes[rest]):
                rows = rest[own]
                _, pieces[rows], bases[rows] = self._resolved(process, addresses[rows], times[rows])
        return pieces, addresses - bases

    def _settled(self, process: int, times: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        edges = self._spaces[process].edges
        if sum(map(len, edges)) > CELLS_OF_A_PROCESS + CELLS_FOR_A_SAMPLE * len(times):
            edges = []
        starts = distinct(np.concatenate([[0], *edges]))
        starts = starts[starts < ADDRESS_LIMIT]
        since, pieces, bases = self._resolved(process, starts, np.full(len(starts), times.max()))
        since[0] = NEVER
        return process * ADDRESS_LIMIT + starts, since, pieces, bases

    def _resolved(self, process: int, addresses: Ints, times: Ints) -> tuple[Ints, Ints, Ints]:
        """From when on each address has been in its piece, or `NEVER`; that piece; and its base."""
        space = self._spaces[process]
        found = space.resolve(addresses, times)
        mappings = found.native
        since = np.where(mappings == NOBODY, NEVER, found.changed)
        if len(unnamed := np.flatnonzero(found.anonymous & ~found.named)):
            mappings[unnamed] = space.mappings.at(addresses[unnamed], times[unnamed])[0]
        different = distinct(mappings)
        shown = [self._pieces.in_mapping(space, number) for number in different.tolist()]
        pieces, bases = np.array(shown)[different.searchsorted(mappings)].T
        if len(named := np.flatnonzero(found.named)):
            code = space.placements(found.owner[named])
            pieces[named] = code["file"].astype(np.int64) << ROW_BITS | code["load"]
            bases[named] = code["start"]
            since[named] = np.where(code["birth"], code["birth"], NEVER)
        return since, pieces, bases

    def _each(self, topic: str, keys: Ints, answer: Callable[..., int], *columns: Ints) -> Ints:
        """Calls `answer` with a row of the `columns`, for each key that is new to the `topic`."""
        known = self._pieces.answers[topic]
        different, examples, rows = np.unique(keys, return_index=True, return_inverse=True)
        answers = np.array([known.get(key, NOBODY) for key in different.tolist()], np.int64)
        if len(new := np.flatnonzero(answers == NOBODY)):
            found = list(map(answer, *(column[examples[new]].tolist() for column in columns)))
            known.update(zip(different[new].tolist(), found, strict=True))
            answers[new] = found
        return answers[rows]

    def _lead(self, piece: int, offset: int, callee: int, at: int, address: int, row: int) -> Lead:
        caller = self._pieces[piece]
        if not (text := caller.text_at(offset)):
            return Lead.NO_CALL if piece == NO_CODE else Lead.PERHAPS
        target = self._pieces.machine.call_before(text, offset)
        if isinstance(target, Lead):
            return target
        if caller.is_patched:
            return Lead.PERHAPS
        entry = self._entry(Place(piece, target), address - offset, row)
        return self._lead_from(dict([entry]), Place(callee, at), row)

    def _lead_from(self, bases: dict[Place, int], callee: Place, sample: int) -> Lead:
        """Follows the function at a place, and those to which it hands over."""
        lead = Lead.ELSEWHERE
        waiting = list(bases)
        for entry in waiting:
            is_its_piece = entry.piece == callee.piece
            function = self._pieces[entry.piece].function_at(entry.offset)
            if is_its_piece and function and function.start <= callee.offset <= function.stop:
                return Lead.SURELY
            if not (reach := self._pieces.reach(entry)):
                return Lead.PERHAPS
            if is_its_piece and callee.offset in reach.addresses:
                return Lead.SURELY
            # An interpreter jumps to JIT code as it does to its own cases.
            if reach.is_open or callee.piece >= 0:
                lead = Lead.PERHAPS
            for jump in dict.fromkeys(reach.jumps):
                place, base = self._entry(Place(entry.piece, jump), bases[entry], sample)
                if extent := self._pieces[place.piece].function_at(place.offset):
                    place = Place(place.piece, extent.start)
                if place not in bases:
                    bases[place] = base
                    waiting.append(place)
                if len(waiting) > MOST_TAIL_CALLS:
                    return Lead.PERHAPS
        return lead

    def _entry(self, target: Place, base: int, sample: int) -> tuple[Place, int]:
        """Where a call or a jump arrives, and the base of that piece. Only a load can be left."""
        if target.piece <= FIRST_BINARY:
            return target, base
        address = (base + target.offset) % 2**63
        piece, offset = (one.item() for one in self.places(np.array([address]), np.array([sample])))
        return Place(piece, offset), address - offset
