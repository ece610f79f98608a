"""Warns where summed off-CPU waits, which have no time, may have got a successor's name."""

from collections.abc import Iterable

from jitinject.codemap.discovery.markers import label
from jitinject.formats.perfdata.off_cpu import AT_THE_END
from jitinject.rewriting.selecting.selection import Selection
from jitinject.support.arrays import distinct
from jitinject.support.report import Kind, Notices


def judge_sums(selections: Iterable[Selection], notices: Notices) -> None:
    for selection in selections:
        if count := _successors_hit(selection):
            notices.add(
                Kind.UNTIMED_WAITS,
                f"summed waits of {label(selection.space.process)} lie in {count:,} piece(s) "
                "of code whose addresses other code had before",
                "They are charged to the last code there. "
                "Where perf has --off-cpu-thresh, a lower one gives more waits a time.",
            )


def _successors_hit(selection: Selection) -> int:
    hits = selection.code.total()
    space = selection.space
    if not len(owners := hits.keys[hits.last == AT_THE_END]):
        return 0
    code = space.placements(owners)
    numbers, cells, _ = space.cut(code["start"], code["end"])
    before = space.resolve(cells, code["birth"][numbers] - 1)
    replaced = before.named & (before.owner != owners[numbers])
    return len(distinct(numbers[replaced]))
