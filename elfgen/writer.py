"""Plans where each section of a file goes, then emits it. Nothing is patched afterwards.

| ELF header | .text | .eh_frame_hdr | .eh_frame | symbols, DWARF, ... | headers | .comment |
|<---------- one PT_LOAD, address = offset ----->|
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from elfgen import dwarf, unwind
from elfgen.columns import ByFile, Ints, Pieces, joined, lengths, packed
from elfgen.layouts import (
    GLOBAL_FUNCTION,
    LOCAL_SYMBOLS,
    SHN_ABS,
    SIGNATURE,
    TEXT_OFFSET,
    Layouts,
    SegmentFlag,
    SegmentType,
)
from elfgen.model import Function, Target
from elfgen.sections import (
    CODE,
    EH_FRAME_HDR,
    MIRRORED,
    WITH_TABLES,
    WITHOUT_CODE,
    Kinds,
    template_for,
)
from elfgen.sparse import SMALLEST_HOLE, Hole, Sparse

LARGEST_TEXT = 1 << 30
"""Unwind tables reach their code by 32-bit distances."""


class Module(NamedTuple):
    """The content of one file."""

    functions: Sequence[Function]
    target: Target
    mirror: int | None = None
    """Asks for a second copy of the unwind tables, for a base at this distance from the code.

    perf built with libunwind looks for the tables in mapped memory, at their address counted
    from the file's lowest mapping, its base. The copy reads right from there.
    """


class Mirror(NamedTuple):
    """How to map the copy of the tables: `size` bytes from `offset`, at `address` from the base."""

    address: int
    size: int
    offset: int


class Image(NamedTuple):
    content: Sparse
    build_id: bytes


LOAD_FLAGS = int(SegmentFlag.READ | SegmentFlag.EXECUTE)
ZEROES = [bytes(size) for size in range(8)]


class _Loaded(NamedTuple):
    """The sections of a file that mirror memory."""

    kinds: Kinds
    contents: list[bytes]
    holes: list[Hole]
    """In the first."""
    text_size: int
    """Also where the file has no code."""


def build(functions: Sequence[Function], target: Target) -> bytes:
    """A shared object that holds `functions`, each at `TEXT_OFFSET` plus its `offset`.

    Its build id covers all of its content. Raises ValueError for functions that overlap, are
    empty, or whose code has another length than their size.
    """
    return build_all([Module(functions, target)])[0].content.filled()


def build_all(modules: Sequence[Module]) -> list[Image]:
    """The images of many modules. Those with the same sections are built together, as columns."""
    loaded = []
    alike = defaultdict(list)
    for number, module in enumerate(modules):
        _check(module.functions)
        loaded.append(_loaded_sections(module))
        alike[loaded[-1].kinds, module.target].append(number)
    images: dict[int, Image] = {}
    for (_, target), numbers in alike.items():
        built = _images([modules[n] for n in numbers], [loaded[n] for n in numbers], target)
        images.update(zip(numbers, built, strict=True))
    return [images[number] for number in range(len(modules))]


def mirror_room(functions: Sequence[Function]) -> int:
    """An upper bound for the distance from a mirror's base to its end."""
    tables = sum(len(function.eh_frame) for function in functions)
    return TEXT_OFFSET + _text_size(functions) + 4 * tables + 32


def mirror_of(module: Module) -> Mirror | None:
    """Where its file will have the copy of the tables, if it has one."""
    loaded = _loaded_sections(module)
    if loaded.kinds is not MIRRORED:
        return None
    sizes = _sizes([[content] for content in loaded.contents], [loaded])
    _, header, _, copy = _offsets([kind.align for kind in loaded.kinds], sizes)[:, 0].tolist()
    return Mirror(header, len(loaded.contents[-1]), copy)


def _text_size(functions: Sequence[Function]) -> int:
    return functions[-1].offset + functions[-1].size


def _check(functions: Sequence[Function]) -> None:
    end = 0
    for function in functions:
        if function.size <= 0 or (function.code and len(function.code) != function.size):
            raise ValueError(f"{function.name!r}: size must be positive, and the code's length")
        if function.offset < end:
            raise ValueError(f"{function.name!r}: functions must ascend and must not overlap")
        end = function.offset + function.size
    if not 0 < end <= LARGEST_TEXT:
        raise ValueError("a file holds at least one function and at most 1 GiB of code")


def _images(modules: Sequence[Module], loaded: Sequence[_Loaded], target: Target) -> list[Image]:
    elf = target.layouts
    kinds = loaded[0].kinds
    template = template_for(kinds, target.machine, elf)
    functions = [function for module in modules for function in module.functions]
    by_file = ByFile([len(module.functions) for module in modules])
    starts = TEXT_OFFSET + np.array([function.offset for function in functions])
    ends = starts + [function.size for function in functions]

    sections: list[Pieces] = list(zip(*(one.contents for one in loaded), strict=True))
    sections += _symbols(functions, starts, ends, by_file, elf)
    sections += dwarf.debug_sections(functions, starts, ends, by_file, elf)
    build_ids = list(map(template.build_id, joined(*sections)))
    count = len(modules)
    notes = joined(elf.note, build_ids)
    sections += [[dwarf.ABBREVIATIONS] * count, notes, [template.names] * count]

    # The plan: where each section goes, and last the headers.
    sizes = _sizes(sections, loaded)
    places = _offsets([*template.aligns, 8], np.vstack([sizes, 0 * sizes[0]]))
    offsets = places[:-1]
    segments_at = places[-1]
    paddings = (places[1:] - offsets - sizes).tolist()
    sizes[0] = [one.text_size for one in loaded]
    segments = _segments(kinds, offsets, sizes, elf)
    headers, section_headers = template.headers(offsets, sizes, segments_at, len(segments))

    columns: list[Pieces | bytes] = [headers, bytes(TEXT_OFFSET - elf.header.itemsize)]
    for section, padding in zip(sections, paddings, strict=True):
        columns += [section, [ZEROES[size] for size in padding]] if any(padding) else [section]
    files = joined(*columns, *segments, section_headers, SIGNATURE)
    return list(map(Image, map(Sparse, files, (one.holes for one in loaded)), build_ids))


def _sizes(sections: Sequence[Pieces], loaded: Sequence[_Loaded]) -> Ints:
    """What the sections take up, holes included: a row for each, and a column for each file."""
    sizes = np.array([lengths(section) for section in sections])
    sizes[0] += [sum(hole.size for hole in one.holes) if one.holes else 0 for one in loaded]
    return sizes


def _offsets(aligns: Sequence[int], sizes: Ints) -> Ints:
    """Where each section goes."""
    offsets = np.empty_like(sizes)
    at = np.full(sizes.shape[1], TEXT_OFFSET)
    for row, align in enumerate(aligns):
        offsets[row] = at + -at % align
        at = offsets[row] + sizes[row]
    return offsets


def _loaded_sections(module: Module) -> _Loaded:
    elf = module.target.layouts
    size = _text_size(module.functions)
    text, holes = _text(module.functions, size)
    if not text:
        return _Loaded(WITHOUT_CODE, [b""], [], size)  # zeroes would be shown as instructions
    frames: list[unwind.UnwindEntry] = []
    for function in module.functions:
        if function.eh_frame:
            frames += unwind.frames_of(function, elf)
    # libunwind falls back on the frame pointer if a table lacks an address, not if there is none.
    if not frames and module.mirror is None:
        return _Loaded(CODE, [text], holes, size)
    address = TEXT_OFFSET + size + -size % EH_FRAME_HDR.align
    tables = unwind.write_tables(frames, address, elf)
    if module.mirror is None or not frames:
        return _Loaded(WITH_TABLES, [text, *tables], holes, size)
    address += TEXT_OFFSET + module.mirror  # in the addresses that `frames` use
    copy = b"".join(unwind.write_tables(frames, address, elf))
    return _Loaded(MIRRORED, [text, *tables, copy], holes, size)


def _text(functions: Sequence[Function], size: int) -> tuple[bytes, list[Hole]]:
    """The code, empty if there is none, and the wide gaps that are left out of it."""
    text = bytearray()
    holes = []
    end = 0
    for function in functions:
        if function.code:
            gap = function.offset - end
            if gap >= SMALLEST_HOLE:
                holes.append(Hole(TEXT_OFFSET + len(text), gap))
            elif gap:
                text += bytes(gap)
            text += function.code
            end = function.offset + function.size
    if text:
        text += bytes(size - end)
    return bytes(text), holes


def _symbols(
    functions: Sequence[Function], starts: Ints, ends: Ints, by_file: ByFile, elf: Layouts
) -> list[Pieces]:
    """`.symtab` and `.strtab`. Both begin with a null entry."""
    names = [dwarf.c_string(function.name) + b"\0" for function in functions]
    symbols = packed(
        elf.symbol, len(functions), name=1 + by_file.offsets(names),
        info=GLOBAL_FUNCTION, shndx=1, value=starts, size=ends - starts,
    )  # fmt: skip
    table = joined(_local_symbols(elf), by_file.sections(symbols))
    return [table, joined(b"\0", by_file.sections(names))]


@cache
def _local_symbols(elf: Layouts) -> bytes:
    """The null symbol, and two sentinels without a name, a type or a section, which no tool shows.

    hotspot 1.6 sorts a file's symbols by their distance from its mapping's start. That of the null
    symbol wraps around, so it comes last. `PerfAddressCache::findSymbol` then bisects the list by
    value, and takes that 0 for a value below the address. Two higher values keep it away.
    """
    symbols = np.zeros(LOCAL_SYMBOLS, elf.symbol)
    highest = (1 << 8 * elf.word_size) - 1
    symbols["value"][1:], symbols["shndx"][1:] = (highest - 1, highest), SHN_ABS
    return symbols.tobytes()


def _segments(kinds: Kinds, offsets: Ints, sizes: Ints, elf: Layouts) -> list[Pieces]:
    def segment(
        kind: int, flags: int, start: Ints, size: Ints, in_file: Ints, align: int
    ) -> Pieces:
        """Its address equals its offset."""
        return packed(
            elf.segment, len(size), type=kind, flags=flags, align=align,
            offset=start, vaddr=start, paddr=start, filesz=in_file, memsz=size,
        )  # fmt: skip

    code_end = offsets[0] + sizes[0]
    nothing = 0 * code_end
    if kinds is WITHOUT_CODE:
        return [segment(SegmentType.LOAD, SegmentFlag.READ, nothing, code_end, offsets[0], 1)]
    if kinds is CODE:
        return [segment(SegmentType.LOAD, LOAD_FLAGS, nothing, code_end, code_end, 1)]
    tables_end = offsets[2] + sizes[2]
    return [
        segment(SegmentType.LOAD, LOAD_FLAGS, nothing, tables_end, tables_end, 1),
        # To libdw a module ends with its last PT_LOAD. With its tables it would reach into the
        # next method, and viewers mix up modules that overlap.
        segment(SegmentType.LOAD, SegmentFlag.READ, code_end, nothing, nothing, 1),
        segment(SegmentType.GNU_EH_FRAME, SegmentFlag.READ, offsets[1], sizes[1], sizes[1], 4),
    ]
