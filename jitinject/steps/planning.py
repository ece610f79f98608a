"""From selections to the plan of the output, and from the plan to edits of the recording."""

from collections.abc import Mapping, Sequence

import numpy as np

from jitinject.arrays import Array
from jitinject.perfdata.sideband import MappingWriter
from jitinject.perfdata.splice import Edits
from jitinject.steps.catalog import Catalog
from jitinject.steps.filtering import PidFilter
from jitinject.steps.images import ImageWriter
from jitinject.steps.opening import Input
from jitinject.timeline.packing import packs_of
from jitinject.timeline.plan import ANONYMOUS, Plan, plan_packed, plan_per_load
from jitinject.timeline.regions import Range, trim_remaps
from jitinject.timeline.selection import Selection
from jitinject.timeline.spans import spans_of

Trimmed = dict[int, list[Range]]


def make_plan(
    selections: Sequence[Selection], catalog: Catalog, source: Input, everything: bool, pack: bool
) -> Plan:
    hits_known = not source.survey.has_trace
    pids = [selection.space.process.pid for selection in selections]
    spans = [spans_of(selection, everything or not hits_known) for selection in selections]
    if not pack:
        return plan_per_load(pids, spans, [file.sizes for file in catalog.files])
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
    source: Input, images: ImageWriter, trimmed: Sequence[Trimmed], only: PidFilter | None
) -> Edits:
    mappings = _with_mirrors(images.plan.all_mappings(), images.mirrors)
    mappings = mappings[np.argsort(mappings["time"], kind="stable")]
    writer = MappingWriter(source.recording.events.first, source.recording.order)
    prefix = images.output.prefix

    def encode(first: int, after: int) -> list[bytes]:
        these = mappings[first:after]
        names = iter(images.names.of(these["image"][these["image"] != ANONYMOUS]))
        return [
            writer.encode(time, pid, start, end, start, b"//anon")
            if image == ANONYMOUS
            else writer.encode(time, pid, start, end, pgoff, prefix + next(names).encode())
            for time, pid, image, start, end, pgoff in these.tolist()
        ]

    all_trimmed = {position: parts for own in trimmed for position, parts in own.items()}
    return Edits(mappings["time"].copy(), encode, all_trimmed, only.keep if only else None)


def _with_mirrors(mappings: Array, mirrors: Mapping[int, tuple[int, int, int]]) -> Array:
    if not mirrors:
        return mappings
    more = mappings[np.isin(mappings["image"], list(mirrors))]
    more["start"], more["end"], more["pgoff"] = np.array([mirrors[i] for i in more["image"]]).T
    return np.concatenate([mappings, more])
