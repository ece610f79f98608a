"""Remembers who called each function when it was last seen, and at which depth of the C stack.

A sample says exactly which function ran, but not who had called it within its segment. A reading
comes some milliseconds later, so the answer is that of the nearest reading with this function:

1. a recent one at the same line and depth, which is mostly the sample's own,
2. the latest at that depth, or else the next,
3. the latest at any depth, or else the next.

The lookout keeps these fresh, so that each caller gets its turn.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from operator import attrgetter, eq
from typing import NamedTuple

from jitinject.formats.read_frames import NONE, FrameLog
from jitinject.runtimes.cpython.code_objects import Code
from jitinject.runtimes.cpython.lookout import Lookout
from jitinject.runtimes.cpython.threads import Segment

RECENT = 4
"""Readings."""
SERVED = 4
"""After so many samples, the lookout is asked for a new sighting."""
MOST_REMEMBERED = 100_000

Function = tuple[str, str, int]


class _Sighting(NamedTuple):
    reading: int
    segment: Segment
    paths: list[int]
    """Those of the segment's first so many frames, as far as they were needed."""
    place: int


class Callers:
    def __init__(self, log: FrameLog, lookout: Lookout) -> None:
        self._log = log
        self._lookout = lookout
        self._readings = 0
        self._at_line: dict[tuple[int, int], _Sighting] = {}
        self._at_depth: dict[tuple[Function, int], _Sighting] = {}
        self._at_address: dict[tuple[int, int], _Sighting] = {}
        self._anywhere: dict[Function, _Sighting] = {}
        self._promises: dict[Function, dict[int, int]] = {}
        """By depth."""
        self._served: Counter[Function] = Counter()
        self.misses = 0

    def note(self, segments: list[Segment], earlier: list[Segment], base: int) -> None:
        """The innermost segment is noted again even if it has not changed."""
        self._readings += 1
        if len(self._at_line) + len(self._at_address) > MOST_REMEMBERED:
            for table in (self._at_line, self._at_address, self._at_depth, self._anywhere):
                table.clear()
            self._promises.clear()
            self._served.clear()
        same = sum(1 for _ in takewhile(bool, map(eq, segments[:-1], earlier)))
        for segment in segments[same:]:
            self._note(segment, base, 0)

    def note_innermost(self, segment: Segment, base: int) -> None:
        """Its other frames were found only for that one's sake, and are no fair sample."""
        self._note(segment, base, len(segment.frames) - 1)

    def _note(self, segment: Segment, base: int, first: int) -> None:
        depth, paths = segment.anchor - base, [NONE]
        for place, (code, line) in enumerate(segment.frames[first:], first):
            function, sighting = code.function, _Sighting(self._readings, segment, paths, place)
            if function in self._promises:
                self._keep_promises(function, depth, sighting)
            self._at_line[line, depth] = self._at_address[segment.addresses[place], depth] = (
                sighting
            )
            self._at_depth[function, depth] = self._anywhere[function] = sighting

    def of(self, code: Code, line: int, depth: int) -> tuple[int | None, int]:
        """Returns their path if it is known, and a promise if a better one may come."""
        recent = self._at_line.get((line, depth))
        if recent and self._readings - recent.reading < RECENT:
            return self._path(recent), NONE
        if code.name == "<module>":  # Only C code runs a module.
            return NONE, NONE
        function = code.function
        sighting, elsewhere = self._at_depth.get((function, depth)), self._anywhere.get(function)
        self._served[function] += 1
        if not elsewhere or self._served[function] >= SERVED:
            del self._served[function]
            self._lookout.want(code.address, is_urgent=not elsewhere)
            self.misses += 1
        if sighting:
            return self._path(sighting), NONE
        promises = self._promises.setdefault(function, {})
        if depth not in promises:
            promises[depth] = self._log.promise()
        return elsewhere and self._path(elsewhere), promises[depth]

    def of_frame(self, registers: Iterable[int], depth: int) -> int | None:
        """Returns the callers that the innermost frame in one of these had when it was seen."""
        sightings = filter(None, (self._at_address.get((one, depth)) for one in registers))
        innermost = max(sightings, key=attrgetter("place"), default=None)
        return self._path(innermost) if innermost and innermost.place else None

    def _keep_promises(self, function: Function, depth: int, sighting: _Sighting) -> None:
        promises = self._promises[function]
        if function not in self._anywhere:
            for promise in promises.values():
                self._log.keep(promise, self._path(sighting))
        if depth in promises:
            self._log.keep(promises.pop(depth), self._path(sighting))
        if not promises:
            del self._promises[function]

    def _path(self, sighting: _Sighting) -> int:
        paths = sighting.paths
        for _, line in sighting.segment.frames[len(paths) - 1 : sighting.place]:
            paths.append(self._log.path(paths[-1], line))
        return paths[sighting.place]
