"""The frames of JIT code in a rewritten recording, read from the ELF files that it maps."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from elfgen.layouts import SIGNATURE
from jitinject.codemap.discovery.markers import is_injected
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.samples.perf_script import NamedAddress
from jitinject.symbols import slots
from jitinject.symbols.binaries import Binaries
from jitinject.symbols.elf_reader import ElfReader
from jitinject.symbols.frames import UNNAMED_JIT_CODE, Code, Frame, Method

METHOD_VIEW = os.fsencode(f"/{slots.FILE_NAME}")
UNNAMED = Frame(UNNAMED_JIT_CODE, Code.UNKNOWN)
_TIERS = {tier.value: tier for tier in Tier}


class ElfFiles:
    """The ELF files that a rewrite has mapped into a recording."""

    def __init__(self, mappings: Iterable[Mapping], binaries: Binaries) -> None:
        self._binaries = binaries
        self.bases: dict[bytes, set[int]] = defaultdict(set)
        """For each file, the addresses at which its first byte would lie."""
        self.missing: list[bytes] = []
        """The files that were asked for in vain."""
        for mapping in filter(is_injected, mappings):
            self.bases[mapping.name].add(mapping.start - mapping.pgoff)

    def frames_at(self, name: bytes, hits: Sequence[tuple[int, bool]]) -> list[Frame] | None:
        """Takes offsets in a file, each with whether it is a return address.

        Returns None for a file of perf inject's, which only perf can read.
        """
        image = self._binaries.read(name)
        if image is None:
            self.missing.append(name)
            return [UNNAMED] * len(hits)
        reader = _reader_of(image)
        return _frames(reader, name, hits) if reader else None

    def frames_of_printed(
        self, name: bytes, hits: Sequence[tuple[NamedAddress, bool]]
    ) -> list[Frame] | None:
        """Does the same for what perf has printed of addresses in a file."""
        image = self._binaries.read(name)
        if image is None:
            self.missing.append(name)
        if not image or not (reader := _reader_of(image)):
            return None
        # perf prints addresses or, depending on its version, offsets in the file.
        starts = {one.address - one.distance for one, _ in hits if one.symbol}
        bases = [0] if starts <= reader.functions.keys() else [*self.bases[name], 0]

        def offset_of(named: NamedAddress) -> int:
            start = named.address - named.distance
            fitting = (base for base in bases if named.symbol and start - base in reader.functions)
            return named.address - next(fitting, named.address)

        return _frames(reader, name, [(offset_of(one), is_return) for one, is_return in hits])


def _reader_of(image: bytes) -> ElfReader | None:
    try:
        return ElfReader(image) if image.endswith(SIGNATURE) else None
    except (ValueError, IndexError, struct.error):
        return None


def _frames(reader: ElfReader, name: bytes, hits: Sequence[tuple[int, bool]]) -> list[Frame]:
    is_method_view = name.endswith(METHOD_VIEW)
    method_at = cache(lambda start: Method(reader.name(start).decode(errors="replace")))
    frames = []
    for offset, is_return in hits:
        if (start := reader.function_at(offset)) is None:
            frames.append(UNNAMED)
            continue
        code, tier = _of_slot(reader.image, offset) if is_method_view else (Code.JIT, Tier.UNKNOWN)
        if is_return and not is_method_view:
            offset = max(offset - 1, start)  # the call is the instruction before
        frames.append(Frame(method_at(start), code, *reader.line(start, offset - start), tier))
    return frames


def _of_slot(image: bytes, offset: int) -> tuple[Code, Tier]:
    first = offset - offset % slots.SLOT_SIZE
    slot = image[first : first + slots.SLOT_SIZE].ljust(slots.SLOT_SIZE)
    code = Code.INLINED if slot[slots.IN_SLOT] == slots.INLINED else Code.JIT
    return code, _TIERS.get(slot[slots.TIER_AT], Tier.UNKNOWN)
