"""The layout of `--methods`: one ELF file with a symbol per method, and samples that point there.

No viewer can tell inlined frames, or two compilations of a method, from real addresses. So each
sampled line of a method gets a slot in its symbol, and each hit becomes a stack of slots.

    in the recording     the dump says                       in the output
    ip  0x7f..a1c4       HashMap.getNode:571, inlined at     ip  slot(HashMap.getNode, 571)
                         Names.lookup:88                         slot(Names.lookup, 88)
        0x7f..0d10       Attr.visit:301                          slot(Attr.visit, 301)

The file is mapped once for each process, at an address that no process uses. Its name has no pid,
since `perf diff` pairs rows by the file's base name and the symbol's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elfgen import TEXT_OFFSET, Function, Lines, Target
from elfgen.writer import Module
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.perfdata.chains import KEEP, Stacks
from jitinject.formats.perfdata.layouts import Sample
from jitinject.formats.perfdata.memory import extents
from jitinject.formats.perfdata.new_mappings import NEW_MAPPING, Shows
from jitinject.formats.perfdata.survey import Survey
from jitinject.rewriting.layouts.layout import Placement, SampledCode
from jitinject.rewriting.layouts.redirects import ProcessRedirects, Redirects
from jitinject.rewriting.layouts.spans import load_keys
from jitinject.rewriting.synthetic_code import LINES
from jitinject.support.arrays import (
    ADDRESS_LIMIT,
    Array,
    Ints,
    distinct,
    heads,
    joined,
    numbered,
    ranges,
)
from jitinject.support.arrays.ownership import NOBODY
from jitinject.support.errors import JitinjectError
from jitinject.symbols.slots import CALLED, FILE_NAME, IN_SLOT, INLINED, SLOT_SIZE, TIER_AT
from jitinject.symbols.source_frames import NO_FILE, OFFSET_BITS, Sources

LOWEST_BASE = {True: 1 << 44, False: 1 << 16}
"""By whether addresses have 64 bits."""
PAGE = 1 << 12


def obstacle(survey: Survey) -> str | None:
    """What a recording has that viewers can only read with real addresses."""
    events = survey.recording.events
    if events.any_has(Sample.STACK_USER):
        return "copied stacks"
    if events.any_has(Sample.BRANCH_STACK):
        return "branch stacks"
    if events.from_bpf:
        return "samples of BPF, as perf record --off-cpu writes them"
    return "a hardware trace" if survey.has_trace else None


def place(sampled: SampledCode) -> Placement:
    """The selections must hold their addresses."""
    hits = [selection.addresses.total() for selection in sampled.selections]
    named = [np.flatnonzero(own.owners != NOBODY) for own in hits]
    placed = [
        selection.space.placements(own.owners[rows])
        for selection, own, rows in zip(sampled.selections, hits, named, strict=True)
    ]
    if not sum(map(len, named)):
        nothing = [np.empty(0, NEW_MAPPING)] * len(hits)
        return Placement(_MethodFile([], sampled.readers.target), nothing, [0] * len(hits))

    # Each named hit is asked about twice: as an IP, and as a return address.
    code = np.tile(np.concatenate(placed), 2)
    addresses = joined([own.addresses[rows] for own, rows in zip(hits, named, strict=True)] * 2)
    is_return = np.repeat([False, True], len(code) // 2)
    frames, depths, stack_of_hit, sources = sampled.symbols.stacks(code, addresses, is_return)
    slots, slot_of_frame = _slots(frames)
    base = _free_address(sampled, joined([own.addresses for own in hits]), SLOT_SIZE * len(slots))
    stack_of_hit += KEEP + 1
    frame_addresses = np.append(0, base + SLOT_SIZE * slot_of_frame + IN_SLOT)
    stacks = Stacks(frame_addresses, np.append(1, depths))

    redirects = {}
    mappings = []
    shares = np.split(stack_of_hit.reshape(2, -1), np.cumsum(list(map(len, named)))[:-1], axis=1)
    for selection, own, rows, share in zip(sampled.selections, hits, named, shares, strict=True):
        process = selection.space.process
        mapping = []
        if len(rows):
            as_ip, as_return = table = np.full((2, len(own.owners)), KEEP)
            table[:, rows] = share
            redirects[process] = ProcessRedirects(selection.space, own, as_ip, as_return)
            since = int(selection.code.total().first.min())
            end = base + SLOT_SIZE * len(slots)
            mapping.append((max(since, 1), process.pid, Shows.ELF_FILE, 0, base, end, TEXT_OFFSET))
        mappings.append(np.array(mapping, NEW_MAPPING))
    file = _MethodFile(list(_functions(slots, sources)), sampled.readers.target)
    loads = [len(distinct(load_keys(own[own["start"] < LINES]))) for own in placed]
    return Placement(file, mappings, loads, Redirects(stacks, redirects))


def _slots(frames: Array) -> tuple[Array, Ints]:
    """Returns the different frames, method by method, and the number of each frame among them."""
    in_file = frames["method"].astype(np.int64) << OFFSET_BITS | frames["file"] + 1
    keys = distinct(in_file).searchsorted(in_file) << OFFSET_BITS
    keys |= frames["line"].astype(np.int64) << 1 | frames["inlined"]
    keys = keys * len(Tier) + frames["tier"]
    slot_of_frame, examples = numbered(keys)
    return frames[examples], slot_of_frame


def _functions(slots: Array, sources: Sources) -> Iterator[Function]:
    names = list(sources.methods)
    paths = list(sources.paths)
    text = np.repeat(np.where(slots["inlined"], INLINED, CALLED).astype(np.uint8), SLOT_SIZE)
    np.copyto(text[TIER_AT::SLOT_SIZE], slots["tier"], where=slots["tier"] != Tier.UNKNOWN)
    methods, files, lines = (slots[column].tolist() for column in ("method", "file", "line"))
    for first, end in pairwise([*heads(slots["method"]).tolist(), len(slots)]):
        start, size = SLOT_SIZE * first, SLOT_SIZE * (end - first)
        own = {file: number for number, file in enumerate(sorted({*files[first:end]} - {NO_FILE}))}
        table = Lines(
            offsets=range(0, size, SLOT_SIZE),
            numbers=lines[first:end],
            files=[own.get(file, NO_FILE) for file in files[first:end]],
            paths=[paths[file] for file in own],
        )
        code = text[start : start + size].tobytes()
        yield Function(names[methods[first]], size, code, start, table)


def _free_address(sampled: SampledCode, hit: Ints, size: int) -> int:
    """Where the file, header and all, covers no mapping and no address that a sample holds."""
    processes = sampled.survey.processes
    starts, ends, _ = extents(one for process in processes for one in process.mappings)
    lowest = LOWEST_BASE[sampled.readers.target.layouts.wide]
    hit = hit[(hit > 0) & (hit < ADDRESS_LIMIT)]
    starts = np.concatenate([[0, ADDRESS_LIMIT], starts, hit])
    ends = np.concatenate([[lowest, ADDRESS_LIMIT], ends, hit + 1])
    ascending = np.argsort(starts)
    after_gaps, bottoms = ranges.gaps(starts[ascending], ends[ascending])
    bases = (bottoms + PAGE - 1) // PAGE * PAGE + TEXT_OFFSET
    if not len(fitting := bases[bases + size <= starts[ascending][after_gaps]]):
        raise JitinjectError(
            "no addresses are free for the method view. Rewrite with plain `jitinject`."
        )
    return int(fitting[0])


@dataclass(frozen=True)
class _MethodFile:
    functions: Sequence[Function]
    target: Target

    def __len__(self) -> int:
        return 1 if self.functions else 0

    def names(self, numbers: Array) -> list[str]:
        return [FILE_NAME] * len(numbers)

    def batches(self) -> list[range]:
        return [range(1)] if self.functions else []

    def content(self, batch: range) -> Iterator[Module]:
        yield Module(self.functions, self.target)
