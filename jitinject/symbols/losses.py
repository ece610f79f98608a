"""Warns of what could not be read while code was being named."""

from collections import Counter
from collections.abc import Collection

from jitinject.support.report import Kind, Notice, Notices
from jitinject.symbols.functions import Loss


def report_losses(losses: Collection[Loss | Notice], notices: Notices) -> None:
    notices.extend(sorted((one for one in losses if isinstance(one, Notice)), key=repr))
    lost_lines = Counter(loss.dump for loss in losses if isinstance(loss, Loss))
    for dump, count in sorted(lost_lines.items()):
        advice = "That code keeps its name, but has no source lines."
        notices.add(Kind.BAD_LINES, f"{dump} has line tables that cannot be read", advice, count)
