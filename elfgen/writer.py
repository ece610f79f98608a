"""Plans where each section of a file goes, then emits it. Nothing is patched afterwards.

| ELF header | .text | .eh_frame_hdr | .eh_frame | symbols, DWARF, ... | headers | .comment |
|<---------- one PT_LOAD, address = offset ----->|
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elfgen import dwarf, unwind
from elfgen.layouts import (
    BUILD_ID_SIZE,
    NT_GNU_BUILD_ID,
    SIGNATURE,
    TEXT_OFFSET,
    Layouts,
    SegmentFlag,
    SegmentType,
)
from elfgen.lines import Rows, encode_rows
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

Bytes = bytes | bytearray


def build(functions: Sequence[Function], target: Target) -> bytes:
    """A shared object that holds `functions`, each at `TEXT_OFFSET` plus its `offset`.

    Its build id covers all of its content. Raises ValueError for functions that overlap, are
    empty, or whose code has another length than their size.
    """
    return next(build_all([Module(functions, target)])).content.filled()


def build_all(modules: Sequence[Module]) -> Iterator[Image]:
    """The images of many modules; their line tables are encoded together, which is faster."""
    for module in modules:
        _check(module.functions)
    rows = iter(encode_rows([function for module in modules for function in module.functions]))
    for module in modules:
        yield _image(module, [next(rows) for _ in module.functions])


def mirror_room(functions: Sequence[Function]) -> int:
    """An upper bound for the distance from a mirror's base to its end."""
    tables = sum(len(function.eh_frame) for function in functions)
    return TEXT_OFFSET + _text_size(functions) + 4 * tables + 32


def mirror_of(module: Module) -> Mirror | None:
    """Where its file will have the copy of the tables, if it has one."""
    size = _text_size(module.functions)
    kinds, contents, holes = _loaded_sections(module, size, module.target.layouts)
    if kinds is not MIRRORED:
        return None
    _, header, _, copy = _offsets([kind.align for kind in kinds], _sizes(contents, holes))
    return Mirror(header, len(contents[-1]), copy)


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


def _image(module: Module, rows: Sequence[Rows]) -> Image:
    functions, target = module.functions, module.target
    elf, text_size = target.layouts, _text_size(functions)
    kinds, contents, holes = _loaded_sections(module, text_size, elf)
    contents += (*_symbols(functions, elf), *dwarf.debug_sections(functions, rows, elf))
    template = template_for(kinds, target.machine, elf)
    digest = template.identity.copy()
    digest.update(b"".join(contents))
    build_id = digest.digest()
    note = elf.note.pack(4, BUILD_ID_SIZE, NT_GNU_BUILD_ID, b"GNU", build_id)
    contents += (dwarf.ABBREVIATIONS, note, template.names)

    parts: list[Bytes] = []
    sizes = _sizes(contents, holes)
    offsets, at = _offsets(template.aligns, sizes), TEXT_OFFSET
    for offset, size, data in zip(offsets, sizes, contents, strict=True):
        parts += (bytes(offset - at), data)
        at = offset + size
    sizes[0] = text_size  # also where the file has no code
    segments = _segments(kinds, offsets, sizes, elf)
    header, section_headers = template.headers(offsets, sizes, (at + 7) & ~7, len(segments))

    data = b"".join([header, *parts, bytes(-at % 8), segments, section_headers, SIGNATURE])
    return Image(Sparse(data, holes), build_id)


def _sizes(contents: Sequence[Bytes], holes: Sequence[Hole]) -> list[int]:
    """What each section takes up in the file. Only the first has holes."""
    sizes = list(map(len, contents))
    for hole in holes:
        sizes[0] += hole.size
    return sizes


def _offsets(aligns: Sequence[int], sizes: Sequence[int]) -> list[int]:
    """Where each section goes."""
    offsets, at = [], TEXT_OFFSET
    for align, size in zip(aligns, sizes, strict=True):
        at += -at % align
        offsets.append(at)
        at += size
    return offsets


def _loaded_sections(
    module: Module, size: int, elf: Layouts
) -> tuple[Kinds, list[Bytes], list[Hole]]:
    text, holes = _text(module.functions, size)
    if not text:
        return WITHOUT_CODE, [b""], []  # zeroes would be shown as instructions
    frames: list[unwind.Frame] = []
    for function in module.functions:
        if function.eh_frame:
            frames += unwind.frames_of(function, elf)
    # libunwind falls back on the frame pointer if a table lacks an address, not if there is none.
    if not frames and module.mirror is None:
        return CODE, [text], holes
    address = TEXT_OFFSET + size + -size % EH_FRAME_HDR.align
    tables = unwind.write_tables(frames, address, elf)
    if not frames or module.mirror is None:
        return WITH_TABLES, [text, *tables], holes
    address += TEXT_OFFSET + module.mirror  # in the addresses that `frames` use
    return MIRRORED, [text, *tables, b"".join(unwind.write_tables(frames, address, elf))], holes


def _text(functions: Sequence[Function], size: int) -> tuple[Bytes, list[Hole]]:
    """The code, empty if there is none, and the wide gaps that are left out of it."""
    text, holes, end = bytearray(), [], 0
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
    return text, holes


def _symbols(functions: Sequence[Function], elf: Layouts) -> tuple[bytearray, bytearray]:
    symbols, names = bytearray(elf.symbol.size), bytearray(1)
    for function in functions:
        symbols += elf.pack_function(len(names), TEXT_OFFSET + function.offset, function.size, 1)
        names += dwarf.c_string(function.name) + b"\0"
    return symbols, names


def _segments(kinds: Kinds, offsets: list[int], sizes: list[int], elf: Layouts) -> bytes:
    end = TEXT_OFFSET + sizes[0]
    if kinds is WITHOUT_CODE:
        return elf.pack_segment(SegmentType.LOAD, SegmentFlag.READ, 0, TEXT_OFFSET, end, 1)
    if kinds is CODE:
        return elf.pack_segment(SegmentType.LOAD, LOAD_FLAGS, 0, end, end, 1)
    at, size = offsets[1], sizes[1]
    end = at + size if kinds is MIRRORED else offsets[2] + sizes[2]
    load = elf.pack_segment(SegmentType.LOAD, LOAD_FLAGS, 0, end, end, 1)
    return load + elf.pack_segment(SegmentType.GNU_EH_FRAME, SegmentFlag.READ, at, size, size, 4)
