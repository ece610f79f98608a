"""Finds the text that a program has copied to huge pages, so that it keeps its file's names.

`node --use-largepages=on` and libhugetlbfs map other memory over the text and copy it back. To a
viewer the file has then gone. But a program cannot unload itself, and no loader leaves a hole in a
file's text, so both of these are still the file:

    seen happen     |========= the program =========|       attached    |= file =|      |= file =|
                          |---- anonymous ----|                                  |-anon-|
"""

from jitinject.formats.perfdata.sideband import Mapping

Corrections = dict[int, list[tuple[int, int]]]
"""For a mapping's position in the recording: the ranges that it is to have instead of its own."""


def over_the_program(mappings: list[Mapping]) -> Corrections:
    """`mappings` are those of a process since its exec, so the first file is the program."""
    program = next((one.path for one in mappings if not one.anonymous), None)
    text = {(one.start, one.end) for one in mappings if one.path == program and one.executable}
    others = [one for one in mappings if one.may_be_memory and one.path != program]
    moved = {
        (one.start, one.end)
        for one in others
        if one.executable and any(start <= one.start and one.end <= end for start, end in text)
    }
    return {one.position: [] for one in others if (one.start, one.end) in moved}


def within_a_file(mappings: list[Mapping]) -> Corrections:
    """Among those that perf lists when it attaches, which it does in order of address."""
    listed = [one for one in mappings if one.time == 0 and one.executable]
    corrections: Corrections = {}
    for below, hole, above in zip(listed, listed[1:], listed[2:], strict=False):
        adjacent = below.end == hole.start and hole.end == above.start
        in_step = above.start - below.start == above.pgoff - below.pgoff
        one_file = not below.anonymous and below.name == above.name != hole.name
        if hole.may_be_memory and adjacent and one_file and in_step:
            corrections[below.position] = [(below.start, above.end)]
            corrections[hole.position] = corrections[above.position] = []
    return corrections


def corrected(mappings: list[Mapping], corrections: Corrections) -> list[Mapping]:
    result = []
    for mapping in mappings:
        if mapping.position in corrections:
            result += [mapping._replace(end=end) for _, end in corrections[mapping.position]]
        else:
            result.append(mapping)
    return result
