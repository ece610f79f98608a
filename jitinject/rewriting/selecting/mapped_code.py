"""Where the samples of a rewritten recording lie in its ELF files, which may hold many methods."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from jitinject.codemap.discovery.markers import injected_files, is_injected
from jitinject.codemap.timeline.space import AddressSpace
from jitinject.formats.perfdata.processes import Process
from jitinject.formats.perfdata.samples import samples_in
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.support.arrays import Ints, groups
from jitinject.support.arrays.ownership import NOBODY

SampledOffsets = dict[Mapping, Counter[int]]
"""For each mapping of JIT code, how many samples' IPs lay at each offset in its file."""


def sampled_offsets(
    survey: Survey, spaces: Iterable[AddressSpace]
) -> dict[Process, SampledOffsets]:
    rewritten = {
        space.process: space
        for space in spaces
        if any(injected_files(forebear) for forebear, _ in space.process.lineage())
    }
    found: dict[Process, SampledOffsets] = defaultdict(lambda: defaultdict(Counter))
    for extent in survey.extents if rewritten else ():
        for samples in samples_in(survey.window(extent), survey.recording.events):
            if samples.ips is None:
                continue
            for process, rows in survey.processes.sort(samples.pids, samples.times):
                if space := rewritten.get(process):
                    _count(space, samples.ips[rows], samples.times[rows], found[process])
    return found


def _count(space: AddressSpace, ips: Ints, times: Ints, found: SampledOffsets) -> None:
    for number, these in groups(space.resolve(ips, times).native):
        if number != NOBODY and is_injected(mapping := space.mappings[number]):
            found[mapping].update(ip - mapping.start + mapping.pgoff for ip in ips[these].tolist())
