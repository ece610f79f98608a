"""All runs that one output shows, and how their methods belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from jitinject.profile.findings import findings_of
from jitinject.profile.groups import Groups, groups_of
from jitinject.profile.jit_findings import Finding
from jitinject.profile.pools import samples_that_count
from jitinject.profile.profile import Profile
from jitinject.profile.source_view import source_view
from jitinject.profile.sums import Sums
from jitinject.support.arrays import Mask


class FrameChoice(StrEnum):
    """The values of `--frames`."""

    SOURCE = "source"
    ALL = "all"


class Listing(NamedTuple):
    """The text of a method."""

    origin: str
    lines: dict[int, str]
    objection: str = ""
    """Why there are no lines."""


Listings = dict[tuple[int, str], Listing]
"""By the number of a method, and a file in which it has lines."""


@dataclass(frozen=True)
class Study:
    """Two threads read it, for the output and the summary, so each cache is set in one step."""

    inputs: Sequence[Profile]
    """Repeats of one program."""
    bases: Sequence[Profile]
    """Repeats of what it is compared with, if anything."""
    event: str
    """The event that is shown first, or alone."""
    frames: FrameChoice | None = None
    """What the user asked for. Without that, each output has its own default."""
    listings: Listings | None = None
    """Those of the first input, if the user asked for them."""
    _sums: dict[FrameChoice, list[Sums]] = field(default_factory=dict, init=False, repr=False)

    @property
    def runs(self) -> list[Profile]:
        return [*self.inputs, *self.bases]

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.inputs, self.bases)

    @cached_property
    def findings(self) -> list[tuple[Finding, ...]]:
        """Those of each input."""
        return [findings_of(profile, self.event) for profile in self.inputs]

    @property
    def frames_for_people(self) -> FrameChoice:
        """The page and the terminal open on source frames when there are any."""
        has_source = any(profile.roles.has_source for profile in self.inputs)
        return self.frames or (FrameChoice.SOURCE if has_source else FrameChoice.ALL)

    @property
    def frames_for_programs(self) -> FrameChoice:
        return self.frames or FrameChoice.ALL

    def sums(self, frames: FrameChoice) -> list[Sums]:
        """Returns the sums of each run. With waits, they are of the threads that worked."""
        if frames not in self._sums:
            pairs = zip(self.shown(frames), self._counted, self.groups.of_methods, strict=True)
            count = len(self.groups.methods)
            self._sums[frames] = [Sums(run, rows, groups, count) for run, rows, groups in pairs]
        return self._sums[frames]

    @cached_property
    def _counted(self) -> list[Mask]:
        return [samples_that_count(run, self.event) for run in self.runs]

    def shown(self, frames: FrameChoice) -> list[Profile]:
        """Returns all runs with these frames."""
        return self.runs if frames is FrameChoice.ALL else self._source_views

    @cached_property
    def _source_views(self) -> list[Profile]:
        return list(map(source_view, self.runs))
