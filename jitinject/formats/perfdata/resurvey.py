"""Lets the survey of a changed recording keep the processes that its dumps were matched with."""

from dataclasses import replace

from jitinject.formats.perfdata.memory import MappingTable
from jitinject.formats.perfdata.survey import Survey


def hand_over_processes(old: Survey, new: Survey) -> None:
    """Moves the processes to a survey that has the same side band, at other positions."""
    if new is old:
        return
    pairs = zip(old.side_band, new.side_band, strict=False)
    moved = {before.position: after.position for before, after in pairs}
    processes = old.processes
    for process in processes:
        process.mappings = [
            replace(one, position=moved.get(one.position, one.position)) for one in process.mappings
        ]
        process.table = MappingTable(process.mappings)
    processes.corrections = {moved[at]: parts for at, parts in processes.corrections.items()}
    new.processes = processes
