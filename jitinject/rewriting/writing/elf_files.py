"""Builds the planned ELF files, a batch at a time, and puts them into their folder."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from elfgen.sparse import Sparse
from elfgen.writer import build_all
from jitinject.formats.perfdata import features
from jitinject.rewriting.layouts.planner import Plan
from jitinject.support.report import Notice, Notices, Progress
from jitinject.support.store.elf_folder import ElfFolder
from jitinject.symbols.functions import Loss
from jitinject.symbols.losses import report_losses


class BuiltFiles(NamedTuple):
    names: list[str]
    contents: list[Sparse]
    build_ids: bytes
    """Entries for the recording's list of build ids."""
    losses: set[Loss | Notice]


class Stored(NamedTuple):
    size: int
    build_ids: bytes


def build(plan: Plan, prefix: bytes, order: str, numbers: range) -> BuiltFiles:
    """Only reads, so that it can run in a worker. `prefix` is the folder, as mappings spell it."""
    names = plan.files.names(np.array(numbers))
    images = list(build_all(list(plan.modules(numbers))))
    build_ids = b"".join(
        features.build_id_record(prefix + name.encode(), image.build_id, order)
        for name, image in zip(names, images, strict=True)
    )
    contents = [image.content for image in images]
    return BuiltFiles(names, contents, build_ids, plan.readers.take_losses())


def store(
    batches: Iterable[BuiltFiles],
    total: int,
    folder: ElfFolder,
    notices: Notices,
    progress: Progress,
) -> Stored:
    done = 0
    size = 0
    build_ids = bytearray()
    losses = set[Loss | Notice]()
    for batch in batches:
        for name, content in zip(batch.names, batch.contents, strict=True):
            folder.add(name, content)
        done += len(batch.names)
        size += sum(content.size for content in batch.contents)
        build_ids += batch.build_ids
        losses |= batch.losses
        progress("Writing ELF files", done, total)
    report_losses(losses, notices)
    return Stored(size, bytes(build_ids))
