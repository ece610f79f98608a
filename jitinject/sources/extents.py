"""Finds a method in a text, by its name and by indentation, which serves for all languages."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

WHOLE_UP_TO = 150
"""Of a method with more lines, only the surroundings of the sampled ones are shown."""
AROUND = 3
LONGEST_READ = 1000
FURTHEST = 3000
"""A method's ends are looked for no further from its samples."""
OUT_OF_PLACE = 0.2
"""Of a file's methods. In the right text, under one in a hundred seems to be."""
LONGEST_HEAD = 12
"""The lines that parameters or decorators may take."""

_NOTHING_TO_RUN = re.compile(r"\s*(?:$|//|# )")
_ASIDE = re.compile(r"\s*(?:$|#|//|/?\*|\w+:\s*$(?<!else:)(?<!try:)(?<!except:)(?<!finally:))")
"""Comments, directives and labels may stand at any depth."""
_OPENS_A_CLASS = re.compile(r"\b(?:class|enum|record|interface) \w|\bnew [\w.]+(?:<.*>)?\(.*\{\s*$")
"""The methods that a compiler adds to a class, such as bridges, have this line."""
_GOES_ON = re.compile(r"\s*[{}):\]]")
_CLOSES = re.compile(r"\s*(?:\}|end\b)")


class SampledMethod(NamedTuple):
    name: str
    """As it stands in the source; empty if it has none there, as a lambda."""
    lines: Collection[int]
    """Those with samples, counting from 1."""


def misfit(text: Sequence[str], methods: Sequence[SampledMethod]) -> bool:
    """Whether the samples show that they are not of this text."""
    if any(max(one.lines) > len(text) + 1 for one in methods if one.name):
        return True
    whole = "\n".join(text)
    checkable = [one for one in methods if one.name and one.name in whole and _own_lines(text, one)]
    return sum(not is_in_place(text, one) for one in checkable) > OUT_OF_PLACE * len(checkable)


def is_in_place(text: Sequence[str], method: SampledMethod) -> bool:
    """Whether the sampled lines hold code, and lie in a block that has the method's name."""
    extent = _extent(text, method)
    return bool(extent) and not any(
        _NOTHING_TO_RUN.match(text[line - 1]) for line in method.lines if line in extent
    )


def lines_to_show(text: Sequence[str], method: SampledMethod) -> list[int]:
    """What lies around a method was not sampled, and may be a secret."""
    sampled = {line for line in method.lines if line <= len(text)}
    if len(extent := _extent(text, method)) <= WHOLE_UP_TO:
        return sorted({*extent, *sampled})
    near = {line + step for line in sampled for step in range(-AROUND, AROUND + 1)}
    return sorted({extent[0], *(line for line in near if line in extent), *sampled})


def _own_lines(text: Sequence[str], method: SampledMethod) -> list[int]:
    lines = sorted(line for line in method.lines if line <= len(text))
    return [line for line in lines if not _OPENS_A_CLASS.search(text[line - 1][:LONGEST_READ])]


def _extent(text: Sequence[str], method: SampledMethod) -> range:
    """The method's lines, counting from 1; none if it is not around most of its samples."""
    lines = _own_lines(text, method)
    if not method.name or not lines:
        return range(0)
    word = re.compile(rf"(?<![\w$]){re.escape(method.name)}(?![\w$])")
    middle = lines[len(lines) // 2] - 1
    for head in _heads_around(text, middle):
        if word.search(text[head][:LONGEST_READ]):
            extent = range(head + 1, _end_of(text, head) + 2)
            if 2 * sum(line in extent for line in lines) > len(lines):
                return extent
    return range(0)


def _heads_around(text: Sequence[str], row: int) -> Iterator[int]:
    """Yields the rows that open the blocks around one, from the innermost on; and then itself."""
    depth = _depth(text[row]) + bool(_GOES_ON.match(text[row]))
    for above in range(row - 1, max(row - FURTHEST, -1), -1):
        if not _ASIDE.match(text[above]) and _depth(text[above]) < depth:
            yield above
            depth = _depth(text[above]) + bool(_GOES_ON.match(text[above]))
    yield row


def _end_of(text: Sequence[str], head: int) -> int:
    """Returns the last row of the block that `head` opens."""
    depth, last = _depth(text[head]), head
    for row in range(head + 1, min(head + 2 * FURTHEST, len(text))):
        if _ASIDE.match(text[row]):
            continue
        if _depth(text[row]) > depth:
            last = row
        elif _CLOSES.match(text[row]) and _depth(text[row]) == depth:
            return row
        elif row - head > LONGEST_HEAD or not _GOES_ON.match(text[row]):
            break
    return last


def _depth(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())
