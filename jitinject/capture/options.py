"""Reads the options of `perf record` as perf does: `-ag`, `-F99`, `-z`, `--call-g dwarf`."""

import re
from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

_DECLARED = re.compile(r"^ {4}(?:(-\w)(?:, )?| {4})(--[\w-]+)?( <|\[=?<)?", re.MULTILINE)


class TakesValue(Enum):
    NONE = auto()
    REQUIRED = auto()
    """In the same word, or else the next."""
    OPTIONAL = auto()
    """In the same word only."""


class Declaration(NamedTuple):
    name: str
    """The long name, if it has one."""
    value: TakesValue


class Option(NamedTuple):
    name: str
    value: str | None = None

    @property
    def word(self) -> str:
        if self.value is None:
            return self.name
        return f"{self.name}={self.value}" if self.name.startswith("--") else self.name + self.value


Grammar = dict[str, Declaration]
"""By short and by long name."""


def grammar_in(usage: str) -> Grammar:
    """Reads the options from the text of `perf record -h`, since each build has others."""
    grammar = {}
    for short, long, opening in _DECLARED.findall(usage):
        value = {"": TakesValue.NONE, " <": TakesValue.REQUIRED}.get(opening, TakesValue.OPTIONAL)
        for name in filter(None, (short, long)):
            grammar[name] = Declaration(long or short, value)
    return grammar


def split(
    words: Sequence[str], grammar: Grammar, exact: Container[str] = ()
) -> tuple[list[Option], list[str]]:
    """Returns the options, and the command after them. Unknown options are left to perf.

    Long names may be shortened, except those in `exact`.
    """
    options: list[Option] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            break
        if word.startswith("--"):
            options.append(_long(word, rest, grammar, exact))
        elif word.startswith("-") and word != "-":
            options += _cluster(word, rest, grammar)
        else:
            return options, [word, *rest]
    return options, list(rest)


def _long(word: str, rest: Iterator[str], grammar: Grammar, exact: Container[str]) -> Option:
    name, equals, value = word.partition("=")
    longer = [one for one in grammar if one.startswith(name) and one not in exact]
    meant = [name] if name in grammar else longer
    declared = grammar[meant[0]] if len(meant) == 1 else Declaration(name, TakesValue.OPTIONAL)
    if equals:
        return Option(declared.name, value)
    return Option(
        declared.name, next(rest, None) if declared.value is TakesValue.REQUIRED else None
    )


def _cluster(word: str, rest: Iterator[str], grammar: Grammar) -> Iterator[Option]:
    for after, letter in enumerate(word[1:], 2):
        name, value = grammar.get(f"-{letter}", Declaration(f"-{letter}", TakesValue.OPTIONAL))
        if value is TakesValue.NONE:
            yield Option(name)
        else:
            yield Option(
                name, word[after:] or (next(rest, None) if value is TakesValue.REQUIRED else None)
            )
            return


def values_of(name: str, options: Sequence[Option]) -> list[str]:
    return [option.value or "" for option in options if option.name == name]
