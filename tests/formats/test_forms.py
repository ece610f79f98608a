"""Every form of recording, and every sample layout, gives the same names."""

import struct

import pytest
import zstandard

from jitinject.support.source import CHUNK
from tests.harness.builders import recording as r
from tests.harness.builders.recording import PLAIN, Event, Has
from tests.harness.builders.story import ARENA, ARENA_SIZE, FORMS, PID, Story, write_files
from tests.harness.judges import perf_samples, run
from tests.harness.viewer import features_in, records_in, stacks_in, symbols_in

A, B, C = ARENA + 0x1000, ARENA + 0x2000, ARENA + 0x3000


def busy(*events, machine=62, **how):
    story = Story(*events, **how)
    story.start(machine=machine)
    for turn in range(6):
        event = turn % len(story.recording.events)
        story.load(f"method{turn}", A)
        story.map(ARENA, ARENA_SIZE + 0x1000 * turn, event=event)
        story.sample(A + turn, f"method{turn}", event=event)
        story.recording.round()
    return story


def written(bench):
    return {name for path in bench.elf_files() for *_, name in symbols_in(path)}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_comes_out_as_an_ordinary_file(bench, perf, form):
    story = busy()
    assert bench.names(story, perf, form=form) == story.expected
    assert list(bench.warnings) == ["unfinished-recording"] * (form == "unfinished")
    assert not features_in(bench.output).keys() & {r.COMPRESSION, r.DIR_FORMAT}


@pytest.mark.parametrize("form", [form for form in FORMS if form != "unfinished"])
def test_perf_reads_what_the_builder_writes(bench, form):
    bench.write(busy(), form)
    assert [one.frames[0].address - A for one in perf_samples(bench.input, "perf-newest")] == [
        *range(6)
    ]


@pytest.mark.parametrize("form", ["file", "pipe", "compressed"])
def test_a_big_endian_recording(bench, perf, form):
    story = busy(order=">", arch="s390x", machine=22)
    assert bench.names(story, perf, form=form) == story.expected


def test_a_big_endian_host_of_32_bits_keeps_its_order_of_feature_bits(bench, perf):
    story = busy(order=">", arch="ppc", machine=20)
    files = story.files()
    data = files["perf.data"]
    files["perf.data"] = data[:72] + data[76:80] + data[72:76] + data[80:]
    write_files(bench.folder, files)
    bench.inject()
    assert bench.names(perf=perf) == story.expected
    assert struct.unpack_from(">2I", bench.output.read_bytes(), 72) == (0b1111_1100, 0)


def test_a_last_record_that_unpacks_to_more_than_a_buffer_loses_nothing(bench):
    story = busy()
    files = story.files("compressed-pipe")
    events = b"".join(story.recording.records)
    filler = story.recording.framed(r.ROUND, bytes(1016))
    story.recording.records.clear()
    head = story.recording.as_pipe(r.COMPRESSED)
    packer = zstandard.ZstdCompressor().compressobj()
    body = b"".join(
        packer.compress(block) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        for block in (filler * (CHUNK // len(filler) - 1), filler + events)
    )
    write_files(
        bench.folder, files | {"perf.data": head + story.recording.framed(r.COMPRESSED, body)}
    )
    assert not bench.inject().warnings and bench.names() == story.expected


def test_a_compressed_output_has_records_of_the_older_type(bench, perf):
    story = busy()
    assert bench.names(story, perf, form="compressed2", compress=True) == story.expected
    assert {record.kind for record in records_in(bench.output)} == {r.COMPRESSED, r.ROUND}


@pytest.mark.parametrize(("form", "options"), [("file", []), ("pipe", []), ("pipe", ["-z"])])
def test_from_standard_input_to_standard_output(bench, form, options):
    story = busy()
    bench.write(story, form)
    done = bench.command("-i", "-", "-o", "-", *options, input=bench.input.read_bytes())
    assert done.returncode == 0, done.stderr
    for perf in ("perf", "perf-newest"):
        assert [one.name for one in perf_samples("-", perf, input=done.stdout)] == story.expected


@pytest.mark.parametrize("form", ["pipe", "compressed-pipe"])
def test_a_pipe_that_was_cut_off_is_salvaged(bench, form):
    story = busy()
    files = story.files(form)
    write_files(bench.folder, files | {"perf.data": files["perf.data"][:-20]})
    bench.inject()
    assert bench.names() == story.expected[:-1]
    assert "unfinished-recording" in bench.warnings


def test_the_streams_of_a_long_directory_are_merged_in_rounds(bench, story, monkeypatch):
    monkeypatch.setattr("jitinject.formats.perfdata.merge.ROUND_BYTES", 1)
    for turn in range(30):
        story.load(f"method{turn}", A)
        for _ in range(250):
            story.sample(A, f"method{turn}")
    assert bench.names(story, form="directory") == story.expected
    assert sum(record.kind == r.ROUND for record in records_in(bench.output)) > 2


EVERY_WORD = PLAIN | Has.ADDR | Has.ID | Has.STREAM_ID | Has.CPU | Has.WEIGHT | Has.DATA_SRC
NAMED = PLAIN | Has.IDENTIFIER
LAYOUTS = {
    "bare": [Event(Has.IP | Has.TID | Has.TIME)],
    "every word": [Event(EVERY_WORD | Has.IDENTIFIER)],
    "two alike": [Event(EVERY_WORD), Event(EVERY_WORD)],
    "told by identifier": [Event(NAMED), Event(NAMED | Has.ADDR | Has.CPU | Has.CALLCHAIN)],
    "longer first": [Event(NAMED | Has.CPU | Has.RAW), Event(NAMED)],
    "told by id": [Event(PLAIN | Has.ID), Event(PLAIN | Has.ID | Has.CALLCHAIN)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sample_layouts(bench, perf, layout):
    story = busy(*LAYOUTS[layout])
    assert bench.names(story, perf) == story.expected


@pytest.mark.parametrize(
    "read_format",
    [r.READ_ID, r.READ_ID | r.READ_ENABLED | r.READ_LOST, r.READ_ID | r.READ_GROUP, 31],
)
def test_call_chains_are_found_behind_counters(bench, read_format):
    story = Story(*[Event(NAMED | Has.READ | Has.CALLCHAIN, read_format)] * 2)
    story.start()
    for name, address in [("leaf", A), ("caller", B), ("cold", C)]:
        story.load(name, address)
    story.sample(A, callers=[B + 1])
    bench.inject(story)
    assert written(bench) == {"leaf", "caller"}
    stacks = {tuple(f.name for f in one.frames) for one in perf_samples(bench.output, stacks=True)}
    assert stacks == {("leaf", "caller")}


BRANCHES = PLAIN | Has.CALLCHAIN | Has.RAW | Has.BRANCH_STACK
STACKS = BRANCHES | Has.REGS_USER | Has.STACK_USER
DECOY = struct.pack("<4xQ", C) + struct.pack(">Q", C) + b"odd"
HIDING_PLACES = {
    "branch source": (Event(BRANCHES), {"branches": [(1, 2), (B, 3)]}),
    "branch target": (Event(BRANCHES, branch_type=r.BRANCH_HW_INDEX), {"branches": [(1, B)]}),
    "register": (Event(STACKS), {"registers": [0, 0, B + 1]}),
    "stack": (Event(STACKS), {"stack": [1, 2, B + 5], "branches": [(1, 2)]}),
    "call at the very end": (Event(STACKS), {"stack": [B + 0x100]}),
    "32-bit stack": (Event(STACKS), {"stack": [1, 2, 3, B + 5, 4], "bits": 32}),
    "stack without registers": (Event(STACKS), {"stack": [B + 5], "bits": 0}),
    "stack behind branch counters": (
        Event(STACKS, branch_type=r.BRANCH_COUNTERS),
        {"stack": [B + 5], "branches": [(1, 2), (3, 4)]},
    ),
}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_code_is_selected_wherever_a_sample_holds_its_address(bench, place, order):
    event, fields = HIDING_PLACES[place]
    story = Story(event, order=order)
    story.start()
    for name, address in [("leaf", A), ("hidden", B), ("cold", C)]:
        story.load(name, address)
    story.sample(A, raw=DECOY, **fields)
    bench.inject(story)
    assert written(bench) == {"leaf", "hidden"}


def test_perf_names_both_ends_of_a_branch(bench, perf):
    story = Story(Event(BRANCHES))
    story.start()
    story.load("source", A)
    story.load("target", B)
    story.sample(C, branches=[(A + 1, B)])
    bench.inject(story)
    shown = run(perf, "script", "-i", bench.output, "-F", "brstacksym")
    assert b"source+0x1/target+0x0" in shown


def test_a_deferred_call_chain_selects_code(bench, story):
    story.load("caller", B)
    story.load("cold", C)
    story.sample(2**64 - 0x1000)
    story.recording.deferred(story.tick(), PID, [B + 1])
    bench.inject(story)
    assert written(bench) == {"caller"}


def test_mappings_of_the_old_type_and_with_build_ids(bench, story, library):
    story.map(B, 0x1000, build_id=bytes(range(20)), **library)
    story.load("method", A)
    story.map(ARENA, 0x2000, old=True)
    story.sample(A, callers=[B])
    bench.inject(story)
    assert stacks_in(bench.output) == [["method", "native"]]


def test_a_hardware_trace_selects_all_code_and_its_index_moves(bench, story):
    payloads = [b"first trace.....", b"\x09\0\0\0\0\0\x08\0" * 3]
    for number, payload in enumerate(payloads):
        story.load(f"method{number}", A)
        story.sample(1)
        story.recording.trace(payload)
    bench.inject(story)
    assert written(bench) == {"method0", "method1"}
    data, index = bench.output.read_bytes(), features_in(bench.output)[r.AUXTRACE_INDEX]
    extents = list(struct.iter_unpack("<QQ", index[8:]))
    traces = [one for one in story.recording.records if one[0] == r.AUXTRACE]
    assert [size for _, size in extents] == [48, 48]
    assert all(data.startswith(one, at) for (at, _), one in zip(extents, traces, strict=True))


def test_a_recording_without_records(bench):
    report = bench.inject(Story())
    assert bench.output.read_bytes() == bench.input.read_bytes()
    assert (report.samples, list(bench.warnings)) == (0, ["no-marker"])
