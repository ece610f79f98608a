"""Finds the native binaries that a recording maps, and checks them by their build ids."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitinject.codemap.binaries import build_ids, layout
from jitinject.codemap.binaries.cache import Cache
from jitinject.codemap.discovery.markers import is_injected
from jitinject.formats.jitdump.code import DUMP_NAME
from jitinject.formats.perfdata import features
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.support.errors import Unavailable
from jitinject.support.report import Kind, Notices
from jitinject.support.source import DELETED, Source
from jitinject.support.store.files import FileLayer, Found, Identity
from jitinject.support.store.places import Place, places_of

KERNEL = b"[kernel.kallsyms]"
CHANGED = "its build id is not the recorded one"
_LENT_AGENT = re.compile(rb"/jvm-agent-[^/]*-[0-9a-f]{16}\.so( \(deleted\))?$")
"""The copy of our agent that a JVM got for a moment."""


class Wanted(NamedTuple):
    """A binary as the recording knows it."""

    name: bytes
    inode: int
    build_id: bytes
    """Empty if none was recorded."""


class Binary(NamedTuple):
    name: bytes
    build_id: bytes
    content: Source
    """Valid until the next binary is asked for."""


Users = dict[Wanted, list[int]]
"""For each binary, the processes that mapped it."""


def users_of(
    mappings: Iterable[tuple[Mapping, int]], recording: Recording, with_jit: bool = False
) -> Users:
    listed = features.build_ids(recording.features, recording.order)
    users: Users = defaultdict(list)
    for mapping, pid in mappings:
        is_file = mapping.name.startswith(b"/") and not DUMP_NAME.search(mapping.name)
        is_file &= not mapping.anonymous and (with_jit or not is_injected(mapping))
        if mapping.executable and (is_file or mapping.name == layout.VDSO):
            build_id = mapping.build_id or listed.get(mapping.name, b"")
            users[Wanted(mapping.name, mapping.inode, build_id)] += {pid, mapping.pid}
    return users


def recorded_here(recording: Recording) -> bool:
    """Whether our kernel is the recording's, as far as names tell."""
    system = os.uname()
    theirs = (
        features.text(recording.features, one) for one in (Feature.HOSTNAME, Feature.OSRELEASE)
    )
    return tuple(theirs) == (system.nodename, system.release)


def visit(
    users: Users,
    recording: Recording,
    files: FileLayer,
    notices: Notices,
    cache: Cache | None = None,
) -> Iterator[Binary]:
    """The wanted binaries that can be found, also in `cache`. Warns of the others.

    The work goes file by file, so that each is opened once however many binaries it may be.
    """
    askers: dict[Identity, tuple[Found, list[Wanted]]] = {}
    missing: dict[Wanted, str] = {}
    for wanted, pids in users.items():
        if wanted.name == layout.VDSO:
            yield from _vdso(wanted, recording)
            continue
        candidates, missing[wanted] = _candidates(wanted, pids, files, cache)
        for found in candidates:
            askers.setdefault(found.identity, (found, []))[1].append(wanted)
    for found, all_asking in askers.values():
        if not (asking := [wanted for wanted in dict.fromkeys(all_asking) if wanted in missing]):
            continue
        try:
            with files.lend(found) as content:
                build_id = build_ids.build_id_of(content)
                for wanted in asking:
                    missing[wanted] = CHANGED
                    if not wanted.build_id or build_ids.same_build_id(wanted.build_id, build_id):
                        del missing[wanted]
                        yield Binary(wanted.name, build_id, content)
        except Unavailable as why:
            missing.update(dict.fromkeys(asking, str(why)))
    _warn(missing, notices)


def _warn(missing: dict[Wanted, str], notices: Notices) -> None:
    for wanted, why_not in missing.items():
        # Mapped code need not be ELF: .NET's libraries are not.
        if not why_not.endswith("not an ELF file") and not _LENT_AGENT.search(wanted.name):
            kind = Kind.CHANGED_BINARY if why_not == CHANGED else Kind.MISSING_BINARY
            advice = "Its frames may have no names. `jitinject record` keeps binaries as it goes."
            notices.add(kind, f"cannot use {os.fsdecode(wanted.name)}: {why_not}", advice)


def _candidates(
    wanted: Wanted, pids: list[int], layer: FileLayer, cache: Cache | None
) -> tuple[list[Found], str]:
    """The files that a binary may be, and why the last place had none.

    Without a build id to check by, only one file is offered: the one with the recorded inode, or
    else the first.
    """
    path = wanted.name.removesuffix(DELETED)
    places = dict.fromkeys(place for pid in pids for place in places_of(path, pid, layer))
    ordered = [*map(Place, layer.rescued(path)), *sorted(places, key=lambda one: one.pid is None)]
    if cache and wanted.build_id and (kept := cache.file_of(wanted.build_id)):
        ordered.append(Place(kept))
    files = []
    reasons = []
    for place in ordered:
        try:
            files.append(layer.find(*place))
        except Unavailable as why:
            reasons.append(str(why))
    if not wanted.build_id:
        files = sorted(files, key=lambda found: found.status.st_ino != wanted.inode)[:1]
    return files, reasons[0] if reasons else ""


def _vdso(wanted: Wanted, recording: Recording) -> Iterator[Binary]:
    if not wanted.build_id and not recorded_here(recording):
        return
    for build_id, content in build_ids.vdso_as_file():
        if not wanted.build_id or build_ids.same_build_id(wanted.build_id, build_id):
            yield Binary(wanted.name, build_id, content)
