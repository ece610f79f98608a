"""Finds the file with the symbols and the DWARF that were taken out of a binary."""

import os
import zlib
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from jitinject.codemap.binaries import layout
from jitinject.formats.elf import ElfFile
from jitinject.support.errors import Unavailable
from jitinject.support.source import CHUNK, Source
from jitinject.support.store.files import FileLayer
from jitinject.support.store.places import Place, places_of

OF_THE_SYSTEM = b"/usr/lib/debug"


def debug_file_of(
    binary: ElfFile, path: bytes, pid: int, files: FileLayer, caches: Sequence[Path]
) -> Generator[ElfFile, None, None]:
    """Yields it once, if there is one of this very build. It is open until the loop goes on."""
    build_id = binary.build_id()
    name, checksum = _link_in(binary)
    paths = []
    if len(build_id) > 1:
        paths.append(bytes(layout.debug_file(build_id)))
    if name:
        folder = os.path.dirname(path)
        paths += [
            one + b"/" + name for one in (folder, folder + b"/.debug", OF_THE_SYSTEM + folder)
        ]
    places = [place for one in paths if one != path for place in places_of(one, pid, files)]
    places += [Place(cache / layout.link_path(build_id) / "debug") for cache in caches if build_id]
    for place in places:
        with suppress(Unavailable), files.lend(files.find(*place)) as file:
            found = ElfFile(file)
            if found.build_id() == build_id and (build_id or _checksum_of(file) in checksum):
                yield found
                return


def _link_in(binary: ElfFile) -> tuple[bytes, tuple[int, ...]]:
    """Returns the name that the binary gives its debug file, and the CRC in either byte order."""
    section = binary.section(b".gnu_debuglink")
    link = b"" if section is None else binary.content(section)
    checksums = int.from_bytes(link[-4:], "little"), int.from_bytes(link[-4:], "big")
    return os.path.basename(link.partition(b"\0")[0]), checksums


def _checksum_of(file: Source) -> int:
    checksum = 0
    for offset in range(0, file.size, CHUNK):
        checksum = zlib.crc32(file.read(offset, CHUNK), checksum)
    return checksum
