"""Plans where each section of a file goes, then emits it. Nothing is patched afterwards.

| ELF header | .text | .eh_frame_hdr | .eh_frame | symbols, DWARF, ... | headers | .comment |
|<---------- one PT_LOAD, address = offset ----->|
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from elfgen import dwarf, unwind
from elfgen.layouts import (
    BUILD_ID_SIZE,
    ET_DYN,
    MACHINE_FLAGS,
    NT_GNU_BUILD_ID,
    SIGNATURE,
    TEXT_OFFSET,
    Layouts,
    SectionFlag,
    SectionType,
    SegmentFlag,
    SegmentType,
)
from elfgen.lines import Rows, encode_rows
from elfgen.model import Function, Target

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
    data: bytes
    build_id: bytes
    mirror: Mirror | None


class _Kind(NamedTuple):
    name: str
    type: int = SectionType.PROGBITS
    flags: int = 0
    align: int = 1


TEXT = _Kind(".text", flags=int(SectionFlag.ALLOC | SectionFlag.EXECINSTR))
ABSENT_TEXT = _Kind(".absent_text", SectionType.NOBITS, int(SectionFlag.ALLOC))
EH_FRAME_HDR = _Kind(".eh_frame_hdr", flags=int(SectionFlag.ALLOC), align=4)
EH_FRAME = EH_FRAME_HDR._replace(name=".eh_frame")
MIRROR = _Kind(".unwind_mirror", align=4)
SYMTAB = _Kind(".symtab", SectionType.SYMTAB, align=8)
STRTAB = _Kind(".strtab", SectionType.STRTAB)
DEBUG = tuple(_Kind(f".debug_{name}") for name in ("info", "line", "aranges", "abbrev"))
NOTE = _Kind(".note.gnu.build-id", SectionType.NOTE, align=4)
SHSTRTAB = _Kind(".shstrtab", SectionType.STRTAB)
COMMENT = _Kind(".comment")
LOAD_FLAGS = int(SegmentFlag.READ | SegmentFlag.EXECUTE)

Contents = dict[_Kind, bytes | bytearray]


def build(functions: Sequence[Function], target: Target) -> bytes:
    """A shared object that holds `functions`, each at `TEXT_OFFSET` plus its `offset`.

    Its build id covers all of its content. Raises ValueError for functions that overlap, are
    empty, or whose code has another length than their size.
    """
    return next(build_all([Module(functions, target)])).data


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
    functions, elf = module.functions, module.target.layouts
    contents = _loaded_sections(module)
    contents[SYMTAB], contents[STRTAB] = _symbols(functions, elf)
    debug = (*dwarf.debug_sections(functions, rows, elf), dwarf.ABBREVIATIONS)
    contents.update(zip(DEBUG, debug, strict=True))
    identity = b"%d%s" % (module.target.machine, elf.ident)
    build_id = hashlib.sha1(
        b"".join([identity, *contents.values()]), usedforsecurity=False
    ).digest()
    contents[NOTE] = elf.note.pack(4, BUILD_ID_SIZE, NT_GNU_BUILD_ID, b"GNU", build_id)
    contents[SHSTRTAB] = _section_names((*contents, SHSTRTAB, COMMENT))[0]

    offsets = _plan(contents)
    mirror = None
    if MIRROR in contents:
        mirror = Mirror(offsets[EH_FRAME_HDR], len(contents[MIRROR]), offsets[MIRROR])
    return Image(_emit(module, contents, offsets), build_id, mirror)


def _loaded_sections(module: Module) -> Contents:
    functions, elf = module.functions, module.target.layouts
    if not any(function.code for function in functions):
        return {ABSENT_TEXT: b""}  # zeroes would be shown as instructions
    text = bytearray(_text_size(functions))
    frames: list[unwind.Frame] = []
    for function in functions:
        if function.code:
            text[function.offset : function.offset + function.size] = function.code
        if function.eh_frame:
            frames += unwind.frames_of(function, elf)
    contents: Contents = {TEXT: text}
    # libunwind falls back on the frame pointer if a table lacks an address, not if there is none.
    if frames or module.mirror is not None:
        address = _plan({TEXT: text, EH_FRAME_HDR: b""})[EH_FRAME_HDR]
        contents[EH_FRAME_HDR], contents[EH_FRAME] = unwind.write_tables(frames, address, elf)
        if frames and module.mirror is not None:
            address += TEXT_OFFSET + module.mirror  # in the addresses that `frames` use
            contents[MIRROR] = b"".join(unwind.write_tables(frames, address, elf))
    return contents


def _symbols(functions: Sequence[Function], elf: Layouts) -> tuple[bytearray, bytearray]:
    symbols, names = bytearray(elf.symbol.size), bytearray(1)
    for function in functions:
        symbols += elf.pack_function(len(names), TEXT_OFFSET + function.offset, function.size, 1)
        names += dwarf.c_string(function.name) + b"\0"
    return symbols, names


@cache
def _section_names(kinds: tuple[_Kind, ...]) -> tuple[bytes, dict[_Kind, int]]:
    table, offsets = b"\0", {}
    for kind in kinds:
        offsets[kind] = len(table)
        table += kind.name.encode() + b"\0"
    return table, offsets


def _plan(contents: Contents) -> dict[_Kind, int]:
    offsets, at = {}, TEXT_OFFSET
    for kind, data in contents.items():
        offsets[kind] = at = at + -at % kind.align
        at += len(data)
    return offsets


def _emit(module: Module, contents: Contents, offsets: dict[_Kind, int]) -> bytes:
    target, elf = module.target, module.target.layouts
    text_size = _text_size(module.functions)
    segments = _segments(contents, offsets, text_size, elf)
    segments_at = (offsets[SHSTRTAB] + len(contents[SHSTRTAB]) + 7) & ~7
    sections_at = segments_at + len(segments)
    count = len(contents) + 2
    comment_at = sections_at + count * elf.section.size

    image = bytearray(segments_at)
    elf.header.pack_into(
        image, 0, elf.ident, ET_DYN, target.machine, 1, 0, segments_at, sections_at,
        MACHINE_FLAGS.get(target.machine, 0), elf.header.size,
        elf.segment.size, len(segments) // elf.segment.size, elf.section.size, count, count - 2,
    )  # fmt: skip
    headers = [bytes(elf.section.size)]
    names, pack = _section_names((*contents, COMMENT))[1], elf.section.pack
    for kind, data in contents.items():
        at, size = offsets[kind], len(data)
        image[at : at + size] = data
        _, type_, flags, align = kind
        link = info = entry_size = 0
        if kind is SYMTAB:  # its names follow it, and only the null symbol is local
            link, info, entry_size = len(headers) + 1, 1, elf.symbol.size
        elif kind is ABSENT_TEXT:
            size = text_size
        address = at if flags else 0
        headers.append(
            pack(names[kind], type_, flags, address, at, size, link, info, align, entry_size)
        )
    headers.append(pack(names[COMMENT], COMMENT.type, 0, 0, comment_at, len(SIGNATURE), 0, 0, 1, 0))
    return b"".join([image, segments, *headers, SIGNATURE])


def _segments(contents: Contents, offsets: dict[_Kind, int], text_size: int, elf: Layouts) -> bytes:
    text_end = TEXT_OFFSET + text_size
    if ABSENT_TEXT in contents:
        return elf.pack_segment(SegmentType.LOAD, SegmentFlag.READ, 0, TEXT_OFFSET, text_end, 1)
    if EH_FRAME not in contents:
        return elf.pack_segment(SegmentType.LOAD, LOAD_FLAGS, 0, text_end, text_end, 1)
    end = offsets[EH_FRAME] + len(contents[EH_FRAME])
    at, size = offsets[EH_FRAME_HDR], len(contents[EH_FRAME_HDR])
    load = elf.pack_segment(SegmentType.LOAD, LOAD_FLAGS, 0, end, end, 1)
    return load + elf.pack_segment(SegmentType.GNU_EH_FRAME, SegmentFlag.READ, at, size, size, 4)
