"""The frames that locations stand for: a method, its kind of code, and a line of its source."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jitinject.formats.jitdump.code import Tier
from jitinject.support.arrays import Array, Ints, among, distinct, joined, numbered
from jitinject.support.arrays.numbering import Numbering


class Code(IntEnum):
    """The kinds of code that a frame can lie in."""

    JIT = 0
    INLINED = 1
    NATIVE = 2
    KERNEL = 3
    UNKNOWN = 4
    INLINED_NATIVE = 5


class Method(NamedTuple):
    name: str
    binary: str = ""
    """Tells native functions of one name apart. JIT code has none."""


UNNAMED_JIT_CODE = Method("[JIT code without a name]")
NOWHERE = Method("[unknown]")


def method_in(path: bytes, symbol: bytes) -> Method:
    """Native code without a symbol is named after its binary."""
    binary = os.path.basename(path).decode(errors="replace")
    return Method(symbol.decode(errors="replace") or f"[{binary.strip('[]')}]", binary)


class Frame(NamedTuple):
    method: Method
    code: Code
    file: str = ""
    line: int = 0
    tier: Tier = Tier.UNKNOWN


FRAME = np.dtype([("method", "i4"), ("code", "u1"), ("file", "i4"), ("line", "i4"), ("tier", "u1")])
"""A `Frame` as a row of a table, with the numbers of its method and of its file."""
COMPILATION = np.dtype([("method", "i4"), ("pid", "i4"), ("time", "i8"), ("tier", "u1")])


@dataclass(frozen=True)
class FrameTable:
    rows: Array
    methods: list[Method]
    files: list[str]
    compilations: Array = field(default_factory=lambda: np.empty(0, COMPILATION))
    """Sorted by method, and then by time."""

    def __getitem__(self, number: int) -> Frame:
        method, code, file, line, tier = self.rows[number].tolist()
        return Frame(self.methods[method], Code(code), self.files[file], line, Tier(tier))

    @property
    def is_inlined(self) -> Array:
        return np.isin(self.rows["code"], (Code.INLINED, Code.INLINED_NATIVE))

    def of_method(self, method: Method) -> Array:
        """Says which frames belong to a method."""
        return np.array([one == method for one in self.methods]).take(self.rows["method"])

    def compilations_of(self, method: int) -> Array:
        first, end = self.compilations["method"].searchsorted([method, method + 1])
        return self.compilations[first:end]

    def only(self, numbers: Ints) -> "FrameTable":
        """Returns these frames, without the names of the others."""
        rows = self.rows[numbers]
        methods, rows["method"] = np.unique(rows["method"], return_inverse=True)
        files, rows["file"] = np.unique(rows["file"], return_inverse=True)
        compilations = self.compilations[among(self.compilations["method"], methods)]
        compilations["method"] = methods.searchsorted(compilations["method"])
        return FrameTable(
            rows,
            [self.methods[one] for one in methods.tolist()],
            [self.files[one] for one in files.tolist()],
            compilations,
        )


class ResolvedFrames(NamedTuple):
    """The frames of each label, from the outermost on. There are several where code was inlined."""

    table: FrameTable
    numbers: Array
    """The frames of all labels, end to end."""
    counts: Ints


class FrameCollector:
    """Gathers the frames of labels from each place that knows some."""

    def __init__(self) -> None:
        self.methods = Numbering[Method]()
        self.files = Numbering[str]()
        self.compilations = np.empty(0, COMPILATION)
        self._labels: list[Ints] = []
        self._rows = [np.empty(0, FRAME)]

    def add_rows(self, labels: Ints, rows: Array) -> None:
        """Row `i` is a frame of `labels[i]`. Those of one label come from the outermost on."""
        self._labels.append(labels)
        self._rows.append(rows)

    def rows_of(self, frames: Sequence[Frame]) -> Array:
        """Returns each frame as a `FRAME`."""
        numbering = Numbering[Frame]()
        numbers = numbering.of(frames)
        rows = [
            (self.methods[one.method], one.code, self.files[one.file], one.line, one.tier)
            for one in numbering
        ]
        return np.array(rows, FRAME)[numbers]

    def resolved(self, label_count: int) -> ResolvedFrames:
        labels = joined(self._labels)
        counts = np.bincount(labels, minlength=label_count)
        rows = np.concatenate(self._rows)[np.argsort(labels, kind="stable")]
        del labels
        keys = rows["method"].astype(np.int64) * len(self.files) + rows["file"]
        keys = distinct(keys).searchsorted(keys) << 31 | rows["line"]
        keys = (keys * len(Code) + rows["code"]) * len(Tier) + rows["tier"]
        numbers, examples = numbered(keys)
        order = np.lexsort((self.compilations["time"], self.compilations["method"]))
        whole = FrameTable(rows, list(self.methods), list(self.files), self.compilations[order])
        table = whole.only(examples)
        return ResolvedFrames(table, numbers, counts)
