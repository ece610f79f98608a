"""Which rows to measure, and how to print them."""

import re
from typing import NamedTuple


class Choice(NamedTuple):
    only: str
    skip: str | None

    def wants(self, *cells):
        """A row is known by its first cells, joined as in the table."""
        label = " | ".join(cells)
        return bool(re.search(self.only, label)) and not (self.skip and re.search(self.skip, label))


class Table:
    """In Markdown. Each row is printed as soon as it is known."""

    def __init__(self, *heads):
        self._group = None
        print()
        _print(heads)
        _print(["---"] * len(heads))

    def row(self, group, *cells):
        """A first cell that repeats is left empty."""
        _print(["" if group == self._group else group, *cells])
        self._group = group


def _print(cells):
    print("".join(f"| {cell} " if cell else "| " for cell in cells) + "|", flush=True)


def megabytes(size):
    return f"{size / 1e6:,.0f} MB" if size >= 1e6 else "under 1 MB"


def seconds(time):
    return f"{time:.2f} s" if time < 10 else f"{time:.1f} s"
