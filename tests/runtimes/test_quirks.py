"""What runtimes write that the format does not promise."""

import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

from elfgen import TEXT_OFFSET
from tests.harness.builders.dump import Dump
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.story import ARENA, MARKER, PID, Story
from tests.harness.judges import elflint, hotspot_lines, run

A, B = ARENA + 0x1000, ARENA + 0x2000


def lines_at(path, *offsets):
    found = run("addr2line", "-e", path, *(hex(TEXT_OFFSET + offset) for offset in offsets))
    return found.decode().splitlines()


def frames_in(path):
    with open(path, "rb") as file:
        entries = ELFFile(file).get_dwarf_info().EH_CFI_entries()
        frames = [one for one in entries if getattr(one, "cie", None)]
        return [(one["initial_location"] - TEXT_OFFSET, one["address_range"]) for one in frames]


def test_every_viewer_shows_the_line(bench, story, pack):
    story.load("other", A - 0x100)
    story.load("method", A, lines=[(0x20, 8, "/b.js"), (0x30, 9, b"\xff"), (0, 7, "/a.js")])
    for offset in (-1, 0x1F, 0x20, 0xFF):
        story.sample(A + offset)
    bench.inject(story, pack=pack)
    expected = ["/a.js:7", "/b.js:8", "/b.js:9"]
    words = ["-F", "ip,srcline", "--full-source-path", "-G"]
    shown = run("perf", "script", "-i", bench.output, *words).decode().split()
    assert [word for word in shown if ".js" in word] == expected
    assert [lines[0] for lines in hotspot_lines(bench.output)][1:] == expected


def test_mono_has_version_2_a_short_header_size_and_no_marker(bench):
    story = Story()
    story.start(version=2, size=8)
    del story.recording.records[1]
    story.load("Program:Main ()", A)
    story.sample(A, "Program:Main ()")
    assert bench.names(story) == story.expected
    assert bench.report.exact


def test_llvm_writes_all_lines_of_a_batch_before_its_loads(bench, story):
    dump = story.dumps[PID]
    dump.lines(story.stamp(), A, [(0, 1, "/a.c")])
    dump.lines(story.stamp(), B, [(0, 2, "/b.c")])
    for name, address in [("a", A), ("b", B), ("without lines", A)]:
        story.load(name, address)
        story.sample(address)
    bench.inject(story)
    first, second, third = (lines_at(path, 0)[0] for path in bench.elf_files())
    assert (first, second, third.endswith("??:?")) == ("/a.c:1", "/b.c:2", True)


@pytest.mark.parametrize("header_first", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_unwind_tables_come_in_either_order(bench, header_first, order):
    story = Story(order=order)
    story.start(machine=62 if order == "<" else 22).unwinding(1, 0x33, header_first=header_first)
    story.load("method", A, 0x33)
    story.sample(A)
    bench.inject(story)
    assert [frames_in(path) for path in bench.elf_files()] == [[(0, 0x33)]]
    assert elflint(*bench.elf_files()) == ""


def test_orcs_one_table_serves_every_function_of_its_batch(bench, story):
    """The functions have one size, and each pushes its register at another byte."""
    dump, table_at = story.dumps[PID], ARENA + 0x8000
    for batch in ({B: 2, A: 1}, {A + 0x100: 3}):
        dump.batch_unwinding(story.stamp(), table_at, 0x33, batch)
        for address in sorted(batch):
            story.load("method", address, 0x33)
            story.sample(address)
    story.load("in no batch", B + 0x100, 0x33)
    story.sample(B + 0x100)
    bench.inject(story)
    assert [frames_in(path) for path in bench.elf_files()[:3]] == [[(0, 0x33)]] * 3
    said = [run("readelf", "--debug-dump=frames", path).decode() for path in bench.elf_files()]
    assert [re.findall(r"advance_loc: (\d)", one) for one in said] == [["1"], ["2"], ["3"], []]


def test_erlang_is_not_believed_about_the_machine(bench):
    story = Story(arch="aarch64")
    story.start(machine=62)
    story.load("global::apply_fun_shared", A)
    story.sample(A)
    bench.inject(story)
    assert b"AArch64" in run("readelf", "-h", *bench.elf_files())


def test_32_bit_v8_adds_0x34(bench):
    story = Story(arch="i686")
    story.start(machine=3)
    story.load("JS:*f /a.js:1:1", A, lines=[(0x34, 1, "/a.js"), (0x44, 2, "/a.js")])
    story.sample(A)
    bench.inject(story)
    assert lines_at(*bench.elf_files(), 0, 0xF, 0x10) == ["/a.js:1", "/a.js:1", "/a.js:2"]


def test_a_line_break_in_a_name_does_not_split_perfs_output(bench, story, perf):
    story.load("RegExp:upper\r\nlower", A)
    story.sample(A, r"RegExp:upper\r\nlower")
    assert bench.names(story, perf) == story.expected


def test_node_24s_perf_map_has_names_of_several_lines(bench):
    story = Story()
    story.exec()
    story.map(ARENA, 0x8000)
    names = ["JS:up\n\ndown /a.js:1:53", "RegExp.> src: 'a\nb' flags: ''", "JS:f /a.js:2:1"]
    lines = [f"{A + 0x10 * number:x} 10 {name}\n" for number, name in enumerate(names)]
    for number, name in enumerate(names):
        story.sample(A + 0x10 * number, name.replace("\n", r"\n"))
    for tail, warnings in [("", []), ("garbage\n", ["damaged-perf-map"])]:
        story.beside[f"perf-{PID}.map"] = "".join([*lines, tail]).encode()
        assert bench.names(story) == story.expected
        assert list(bench.warnings) == warnings


def test_javascriptcore_puts_a_tid_before_the_pid(bench):
    story, name = Story(), f"jit-{PID + 7}-{PID}.dump"
    story.exec()
    story.dumps[PID] = story.beside[name] = Dump(PID, story.stamp())
    story.map(MARKER, 4096, f"/gone/{name}")
    story.map(ARENA, 0x8000)
    story.load("JSC-FTL: spin#BCFUJO", A)
    story.sample(A, "JSC-FTL: spin#BCFUJO")
    assert bench.names(story) == story.expected
    story.beside[f"moved/{name}"] = story.beside.pop(name)
    (bench.folder / name).unlink()
    assert bench.names(story, dumps=[bench.folder / "moved"]) == story.expected


@pytest.mark.parametrize(
    ("library", "name"),
    [("libpypy3.9-c.so", "PyPy"), ("libluajit-5.1.so.2", "LuaJIT"), ("libllvmlite.so", "numba")],
)
def test_a_jit_that_can_write_no_dump_is_said_to(bench, library, name):
    story = Story()
    story.exec()
    story.map(MARKER, 4096, f"/gone/{library}")
    story.map(ARENA, 0x8000)
    story.sample(A)
    bench.inject(story)
    cannot = f"{name}, as commonly built, cannot write"
    assert cannot in bench.warnings["not-switched-on"]
    assert cannot in bench.command("inspect", "--json").stdout.decode().partition('"unnamed"')[2]
    story.beside[f"perf-{PID}.map"] = b"%x 10 trace\n" % A
    assert not bench.inject(story).warnings


def test_the_method_view_says_when_a_jvms_dump_has_no_inlined_frames(bench, story):
    story.load("Ljava/lang/String;hashCode()I", A)
    story.sample(A, "java.lang.String.hashCode()")
    assert bench.names(story, methods=True) == story.expected
    assert list(bench.warnings) == ["no-inlined-frames"]


def test_tables_that_overlap_the_next_method_do_not_hide_it(bench, perf, pack):
    story = Story(Event(PLAIN | Has.REGS_USER | Has.STACK_USER))
    story.start(machine=0)
    for number in (1, 0, 2):
        story.load(f"py::f{number}", A + 0x10 * number, 11, unwinding=True)
    for number in range(3):
        story.sample(A + 0x10 * number, f"py::f{number}")
    assert bench.names(story, perf, pack=pack) == story.expected
    assert all(frames_in(path) for path in bench.elf_files())


@pytest.mark.parametrize(
    ("name", "offsets"),
    [
        pytest.param("dart", [0x40, 0x130], id="runs past the code"),
        pytest.param("JS:*f /a.js:1:1", [0x40, 0x50], id="known to add"),
    ],
)
def test_an_added_0x40_is_taken_out(bench, story, name, offsets):
    story.load(name, A, lines=[(offset, n, "/a.js") for n, offset in enumerate(offsets, 1)])
    story.sample(A)
    bench.inject(story)
    change = offsets[1] - 0x40
    assert lines_at(*bench.elf_files(), 0, change - 1, change) == ["/a.js:1", "/a.js:1", "/a.js:2"]


def test_a_table_that_begins_late_by_chance_is_left_alone(bench, story):
    story.load("late", A, lines=[(0x40, 1, "/a.c"), (0x50, 2, "/a.c")])
    story.load("witness", B, lines=[(0, 1, "/a.c")])
    story.sample(A)
    bench.inject(story)
    assert lines_at(*bench.elf_files(), 0x40, 0x50) == ["/a.c:1", "/a.c:2"]


def test_garbage_for_a_file_name_is_replaced_by_the_path_in_the_name(bench, story):
    garbage = b"\x91\0" + struct.pack("<Q", A + 0x1000) + b"z"
    story.load("JS:*spin /srv/app.js:2:14", A, lines=[(0x40, 3, garbage), (0x60, 4, garbage)])
    story.sample(A)
    bench.inject(story)
    assert lines_at(*bench.elf_files(), 0, 0x20) == ["/srv/app.js:3", "/srv/app.js:4"]


def test_garbage_that_covers_only_the_start_of_a_path_with_a_space_is_replaced(bench, story):
    path = "/home/someone/projects/my app/tax.js"
    garbage = b"\xe1\x96\x01\0\0\0\0\0\xe4*G\xa4&\xedW\xc3" + path.encode()[16:]
    story.load(f"JS:*spin {path}:2:14", A, lines=[(0x40, 3, garbage), (0x60, 4, garbage)])
    story.sample(A)
    bench.inject(story)
    assert lines_at(*bench.elf_files(), 0, 0x20) == [f"{path}:3", f"{path}:4"]


def test_node_18_writes_garbage_once_for_each_script_and_it_is_never_shown(bench, story):
    own, inlined, same = b"\x0c(\xedlJV\0\0\xbf\x17\xe6", b"K\xa2\xeelJV\0\0abcdefgh", b"\xff"
    files = [own, same, inlined, same, "/lib/sound.js", own]
    lines = [(0x40 + 8 * number, 1 + number, file) for number, file in enumerate(files)]
    story.load("LazyCompile:*spin /srv/app.js:2", A, lines=lines)
    story.sample(A)
    bench.inject(story)
    shown = [line.removeprefix("./") for line in lines_at(*bench.elf_files(), *range(0, 48, 8))]
    assert shown == [
        "/srv/app.js:1",
        "/srv/app.js:2",
        "??:3",
        "??:4",
        "/lib/sound.js:5",
        "/srv/app.js:6",
    ]
    assert not bench.warnings


def test_a_file_url_becomes_a_path(bench, story):
    story.load("module", A, lines=[(0, 1, "file:///my%20app/a.mjs?v=2"), (8, 2, "node:fs")])
    story.sample(A)
    bench.inject(story)
    first, second = lines_at(*bench.elf_files(), 0, 8)
    assert (first, second.endswith("node:fs:2")) == ("/my app/a.mjs:1", True)


def test_entries_outside_the_code_are_left_out(bench, story):
    story.load("erlang", A, lines=[(-0x10, 1, "/a.erl"), (0, 2, "/a.erl"), (0x900, 3, "/a.erl")])
    story.sample(A)
    bench.inject(story)
    assert lines_at(*bench.elf_files(), 0, 0xFF) == ["/a.erl:2"] * 2


@pytest.mark.parametrize("count", [1, 3, 2**63, 2**64 - 1])
def test_bad_line_data_never_costs_the_name(bench, story, count):
    story.dumps[PID].lines(story.stamp(), A, [(0, 1, "/a.c"), (8, 2, "/a.c")], count=count)
    story.load("method", A)
    story.sample(A, "method")
    assert bench.names(story) == story.expected
    assert list(bench.warnings) == ["bad-lines"]


def test_an_index_that_starts_again_overwrites_no_file(bench, story):
    for name, address in [("first engine", A), ("second engine", B)]:
        story.load(name, address, index=0)
        story.sample(address, name)
    assert bench.names(story) == story.expected


def test_an_arena_in_a_memfd_is_no_file(bench, story, pack):
    story.load("method", A)
    story.map(ARENA, 0x8000, "/memfd:doublemapper (deleted)", shared=True, inode=9)
    story.sample(A, "method")
    assert bench.names(story, pack=pack) == story.expected


@pytest.mark.parametrize(
    "name",
    [b"../../x", b"\xff\xfe%s%n", b"\x1b]0;title\x07\n", b"", b"long" * 300_000],
    ids=["path", "not UTF-8", "escapes", "empty", "long"],
)
def test_any_bytes_are_a_name(bench, story, name):
    story.load(name, A, lines=[(0, 1, name)])
    story.load("next", B)
    story.sample(A)
    story.sample(B)
    assert bench.inject(story).exact
    hostile, _ = bench.elf_files()
    assert hostile.name == f"jitted-{PID}-0.so"
    shown = name.replace(b"\x1b", rb"\x1b").replace(b"\x07\n", rb"\x07\n")
    assert b"\0%s\0" % (shown or b"[code without a name]") in hostile.read_bytes()
    assert elflint(hostile) == ""


def test_no_escape_sequence_reaches_the_terminal(bench):
    story = Story()
    for pid, file in [(PID, None), (PID + 1, "elsewhere")]:
        story.start(pid, folder="/\x1b[2J\x9b\u202e", file=file)
        story.recording.comm(story.tick(), pid, b"\x1b[31m\xff\r")
    story.load("\x1b[0m", A)
    story.sample(A)
    bench.write(story)
    done = bench.command("-v", "--json")
    assert done.returncode == 0
    assert (done.stdout + done.stderr).decode().replace("\n", "").isprintable()
    assert rb"\x1b[31m" in done.stderr
