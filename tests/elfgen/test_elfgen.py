"""The ELF files, as other programs read them."""

import io
import re
import struct
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from elfgen import TEXT_OFFSET, Function, Lines, Machine, Target, build
from elfgen.writer import Module, build_all
from tests.harness.builders.dump import eh_frame
from tests.harness.judges import elflint, run

X86_64 = Target(Machine.X86_64)
TARGETS = [
    *(Target(machine) for machine in Machine if machine not in (Machine.S390, Machine.PPC)),
    *(Target(machine, True) for machine in (Machine.S390, Machine.PPC, Machine.PPC64)),
    Target(Machine.RISCV, bits=32),
]
LINES = Lines([0, 8], [10, 20], [0, 1], [b"/src/a.c", b"/src/b.c"])
FUNCTION = Function(b"method", 0x24, bytes(range(0x24)), lines=LINES, eh_frame=eh_frame(0x24))


def read(image):
    return ELFFile(io.BytesIO(image))


def frames(elf):
    if not elf.get_section_by_name(".eh_frame"):
        return []
    return [one for one in elf.get_dwarf_info().EH_CFI_entries() if getattr(one, "cie", None)]


def build_id(function, target=X86_64):
    notes = read(build([function], target)).get_section_by_name(".note.gnu.build-id")
    return next(notes.iter_notes())["n_desc"]


@pytest.mark.parametrize("target", TARGETS, ids=lambda t: f"{t.machine.name}-{t.big_endian}")
def test_every_machine(tmp_path, target):
    first = replace(FUNCTION, eh_frame=eh_frame(0x24, ">" if target.big_endian else "<"))
    path = tmp_path / "code.so"
    path.write_bytes(build([first, replace(first, name=b"second", offset=0x40)], target))
    assert elflint(path) == ""
    assert b"Warning" not in run("readelf", "--all", "--debug-dump", path)
    for tool in ("addr2line", "eu-addr2line"):
        shown = run(tool, "-f", "-e", path, hex(TEXT_OFFSET + 7), hex(TEXT_OFFSET + 0x63))
        assert shown.split() == [b"method", b"/src/a.c:10", b"second", b"/src/b.c:20"]
    elf = read(path.read_bytes())
    assert elf.little_endian != target.big_endian
    assert elf.get_section_by_name(".text").data() == first.code.ljust(0x40, b"\0") + first.code
    assert [one["initial_location"] - TEXT_OFFSET for one in frames(elf)] == [0, 0x40]


@pytest.mark.parametrize("code", [FUNCTION.code, None])
def test_the_first_segment_begins_at_offset_0_and_covers_the_code(tmp_path, code):
    (tmp_path / "code.so").write_bytes(image := build([replace(FUNCTION, code=code)], X86_64))
    segment = next(read(image).iter_segments("PT_LOAD"))
    assert (segment["p_offset"], segment["p_vaddr"]) == (0, 0)
    assert segment["p_memsz"] >= TEXT_OFFSET + FUNCTION.size
    assert elflint(tmp_path / "code.so") == ""


@pytest.mark.parametrize("mirror", [None, -0x1000])
@pytest.mark.parametrize("table", [FUNCTION.eh_frame, b""])
def test_a_valid_file_whose_last_segment_ends_with_the_code(tmp_path, table, mirror):
    (image,) = build_all([Module([replace(FUNCTION, eh_frame=table)], X86_64, mirror=mirror)])
    (tmp_path / "code.so").write_bytes(content := image.content.filled())
    *_, last = read(content).iter_segments("PT_LOAD")
    assert last["p_vaddr"] + last["p_memsz"] == TEXT_OFFSET + FUNCTION.size
    assert len(frames(read(content))) == bool(table)
    assert elflint(tmp_path / "code.so") == ""


def test_no_tool_lists_a_symbol_but_the_functions(tmp_path):
    (tmp_path / "code.so").write_bytes(build([FUNCTION], X86_64))
    symbols = read((tmp_path / "code.so").read_bytes()).get_section_by_name(".symtab")
    assert [one.name for one in symbols.iter_symbols() if one.name] == ["method"]
    assert re.findall(rb"<(.*)>:", run("objdump", "-d", tmp_path / "code.so")) == [b"method"]


def test_the_build_id_covers_all_content():
    changes = [
        {},
        {"name": b"other"},
        {"code": bytes(0x24)},
        {"code": None},
        {"code": None, "size": 0x25},
        {"lines": replace(LINES, numbers=[10, 21])},
        {"lines": replace(LINES, paths=[b"/src/a.c", b"/src/c.c"])},
        {"eh_frame": b""},
        {"eh_frame": FUNCTION.eh_frame.replace(b"\x0e\x10", b"\x0e\x18")},
        {"column": 1},
    ]
    ids = {build_id(replace(FUNCTION, **change)) for change in changes}
    assert len(ids | {build_id(FUNCTION, Target(Machine.AARCH64))}) == len(changes) + 1
    assert build_id(FUNCTION) in ids


def test_the_search_table_leads_to_the_rules():
    elf = read(build([FUNCTION], X86_64))
    (segment,), (frame,) = elf.iter_segments("PT_GNU_EH_FRAME"), frames(elf)
    to_table, count, start, entry = struct.unpack("<4xiIii", segment.data())
    base, table = segment["p_vaddr"], elf.get_section_by_name(".eh_frame")["sh_addr"]
    assert (base + 4 + to_table, count) == (table, 1)
    assert (base + start, base + entry) == (TEXT_OFFSET, table + frame.offset)
    rows = [(row["pc"] - TEXT_OFFSET, row["cfa"].offset) for row in frame.get_decoded().table]
    assert rows == [(0, 8), (1, 16)]


def test_tables_that_were_written_for_another_place_are_put_onto_the_code():
    table = FUNCTION.eh_frame[:32] + struct.pack("<i", 0x123456) + FUNCTION.eh_frame[36:]
    (frame,) = frames(read(build([replace(FUNCTION, eh_frame=table)], X86_64)))
    assert (frame["initial_location"], frame["address_range"]) == (TEXT_OFFSET, FUNCTION.size)


@given(st.lists(st.tuples(st.integers(0, len(FUNCTION.eh_frame) - 1), st.integers(0, 255))))
def test_broken_tables_never_cost_the_name(changes):
    table = bytearray(FUNCTION.eh_frame)
    for at, value in changes:
        table[at] = value
    elf = read(build([replace(FUNCTION, eh_frame=bytes(table))], X86_64))
    assert elf.get_section_by_name(".symtab").get_symbol_by_name("method")


@pytest.mark.parametrize(
    "functions", [[], [Function(b"f", 0)], [Function(b"f", 2, b"x")], [FUNCTION, FUNCTION]]
)
def test_impossible_functions_are_refused(functions):
    with pytest.raises(ValueError, match=r"function|size"):
        build(functions, X86_64)


SIZE = 300
line_rows = st.lists(
    st.tuples(st.integers(-5, SIZE + 5), st.integers(-2, 2**31 + 2), st.integers(0, 199))
)


@given(st.lists(line_rows, min_size=1, max_size=3), st.integers(0, 1000))
def test_line_tables_say_what_their_rows_say(tables, column):
    paths = [b"/%d.c" % number for number in range(200)]
    functions = [
        Function(
            b"f", SIZE, None, SIZE * n, Lines(*zip(*rows, strict=True), paths) if rows else None
        )
        for n, rows in enumerate(tables)
    ]
    dwarf = read(build([replace(one, column=column) for one in functions], X86_64)).get_dwarf_info()
    for function, rows, unit in zip(functions, tables, dwarf.iter_CUs(), strict=True):
        plain = {0: (0, b"??")}
        for offset, line, file in rows:
            if 0 <= offset < SIZE:
                plain[offset] = (line, paths[file]) if 0 < line < 2**31 else (0, b"??")
        program, base = dwarf.line_program_for_CU(unit), TEXT_OFFSET + function.offset
        *states, end = [entry.state for entry in program.get_entries() if entry.state]
        files = [None, *(entry.name for entry in program["file_entry"])]
        assert [(s.address - base, (s.line, files[s.file])) for s in states] == sorted(
            plain.items()
        )
        assert {state.column for state in states} == {column}
        assert (end.end_sequence, end.address - base) == (True, SIZE)
