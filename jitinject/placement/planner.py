"""From selections to the plan of the output, and from the plan to edits of the recording."""

from collections.abc import Sequence

import numpy as np

from jitinject.arrays import joined
from jitinject.discovery.catalog import Catalog
from jitinject.output.elf_files import ImageWriter
from jitinject.output.pid_filter import PidFilter
from jitinject.perfdata.opening import Input
from jitinject.perfdata.sideband import MappingWriter, file_of
from jitinject.perfdata.splice import Edits
from jitinject.placement.epochs import packs_of
from jitinject.placement.plan import ANONYMOUS, MAPPING, Plan, keys_of, plan_packed, plan_per_load
from jitinject.placement.region_map import Range, trim_remaps
from jitinject.placement.spans import spans_of
from jitinject.sampling.selection import Selection
from jitinject.viewers.hotspot_overlapping_modules import HOT
from jitinject.viewers.hotspot_split_binary import rebased_hosts
from jitinject.viewers.perf_unwind_tables import with_mirrors

Trimmed = dict[int, list[Range]]


def make_plan(
    selections: Sequence[Selection], catalog: Catalog, source: Input, everything: bool, pack: bool
) -> Plan:
    hits_known = not source.survey.has_trace
    pids = [selection.space.process.pid for selection in selections]
    spans = [spans_of(selection, everything or not hits_known) for selection in selections]
    if not pack:
        hot = joined([keys_of(one.hot_code(HOT)) for one in selections])
        return plan_per_load(pids, spans, [file.sizes for file in catalog.files], hot)
    pairs = zip(spans, selections, strict=True)
    return plan_packed(
        pids, [packs_of(own, one, hits_known) if len(own) else [] for own, one in pairs]
    )


def trim(selections: Sequence[Selection], plan: Plan) -> list[Trimmed]:
    """For each process, the anonymous mappings that change."""
    shown = (own[own["image"] != ANONYMOUS] for own in plan.mappings)
    return [
        trim_remaps(selection.space.process.mappings, code) if len(code) else {}
        for selection, code in zip(selections, shown, strict=True)
    ]


def edits_for(
    source: Input,
    selections: Sequence[Selection],
    images: ImageWriter,
    trimmed: Sequence[Trimmed],
    only: PidFilter | None,
) -> Edits:
    plan, order = images.plan, source.recording.order
    writer = MappingWriter(source.recording.events.first, order)
    pairs = zip(selections, plan.mappings, strict=True)
    remaps = [remap for selection, code in pairs for remap in rebased_hosts(selection, code)]
    # These rows name no image but a recorded mapping, by a number below `ANONYMOUS`.
    hosts = [
        (time, pid, ANONYMOUS - 1 - n, *place) for n, (time, _, pid, *place) in enumerate(remaps)
    ]
    mappings = np.append(
        np.array(hosts, MAPPING), with_mirrors(plan.all_mappings(), images.mirrors)
    )
    mappings = mappings[np.argsort(mappings["time"], kind="stable")]

    def encode(first: int, after: int) -> list[bytes]:
        these, records = mappings[first:after], []
        names = iter(images.names.of(these["image"][these["image"] >= 0]))
        for time, pid, image, start, end, pgoff in these.tolist():
            if image >= 0:
                name = images.output.prefix + next(names).encode()
                records.append(writer.encode(time, pid, start, end, pgoff, name))
            elif image == ANONYMOUS:
                records.append(writer.encode(time, pid, start, end, start, b"//anon"))
            else:
                host = source.survey.record_at(remaps[ANONYMOUS - 1 - image].position)
                records.append(writer.encode(time, pid, start, end, pgoff, *file_of(host, order)))
        return records

    all_trimmed = {position: parts for own in trimmed for position, parts in own.items()}
    return Edits(mappings["time"].copy(), encode, all_trimmed, only.keep if only else None)
