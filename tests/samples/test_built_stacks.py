"""Stacks that were built frame by frame come out of the method view whole, as perf reads it."""

import random
import re
import struct
from pathlib import Path

import pytest
import zstandard

from jitinject.formats.jitdump.code import Tier
from jitinject.profile.gaps import with_gaps
from jitinject.samples import scan
from jitinject.samples.unwinding import batches
from tests.harness.builders import jvm as stories
from tests.harness.builders.jvm import COPYING, NAMES, Jvm
from tests.harness.builders.recording import COMPRESSED, COMPRESSION, Event
from tests.harness.builders.story import ARENA, FORMS, OTHER, PID
from tests.harness.judges import PERFS, hotspot_lines, hotspot_samples, perf_samples, run
from tests.harness.profiles import read, rows

CUT = "[stack cut: copy too short]"
CALLER_UNKNOWN = "[stack unfinished: caller unknown]"
BINARY_MISSING = "[stack unfinished: binary missing]"
IN_THE_HEAP = "[stack unfinished: virtual thread]"
MANY = 30
"""Enough samples for a warning."""


def unwound(bench, story, form="file", perf="perf", **options):
    """The names in each sample's chain, from the innermost on."""
    bench.inject(story, form, methods=True, **options)
    samples = perf_samples(bench.output, perf, stacks=True)
    return [[frame.name for frame in sample.frames] for sample in samples]


def take_random_stacks(jvm, count):
    dice = random.Random(count)
    for _ in range(count):
        stack = jvm.thread()
        for _ in range(dice.randrange(30)):
            call = dice.choice([stack.interpreted, stack.compiled, stack.deoptimized, stack.native])
            call(dice.choice(["leaf", "bare"] if call == stack.native else NAMES))
        jvm.take(stack.compiled("tax"))
        if dice.random() < 0.1:
            jvm.recording.round()


@pytest.mark.parametrize("form", FORMS)
def test_any_mix_of_frames_is_unwound_in_every_form(bench, jvm, form):
    take_random_stacks(jvm, 60)
    assert unwound(bench, jvm, form) == jvm.expected
    assert set(bench.warnings) <= {"unfinished-recording", "no-inlined-frames"}


@pytest.mark.slow
@pytest.mark.parametrize("form", ["file", "compressed"])
@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"low_memory": True}], ids=str)
def test_batches_and_workers_change_nothing(bench, jvm, form, options, monkeypatch):
    monkeypatch.setattr("jitinject.formats.perfdata.survey.WINDOW", 10_000)
    monkeypatch.setattr(batches, "BATCH", 20_000)
    monkeypatch.setattr(scan, "COPIES_FOR_A_WORKER", 1)
    take_random_stacks(jvm, 20)
    jvm.recording.add(68, bytes(4))  # a round, whose size breaks the alignment
    take_random_stacks(jvm, 21)
    assert unwound(bench, jvm, form, **options) == jvm.expected


@pytest.mark.parametrize("perf", PERFS)
def test_code_without_a_whole_frame_keeps_its_direct_caller(bench, jvm, perf):
    stub = jvm.stub("itable stub", "488b4008 ff6040")
    for caller in (stories.Stack.interpreted, stories.Stack.compiled):
        places = (0, stories.PUSHED, stories.COMPLETE, stories.LEAVING, stories.POPPING)
        for at in (*places, stories.RETURNING):
            jvm.take(caller(jvm.thread(), "main").compiled("tax", at))
        jvm.take(caller(jvm.thread(), "main").jump("itable stub", stub))
        jvm.take(caller(jvm.thread(), "main").entering("tax"))
    assert unwound(bench, jvm, perf=perf) == jvm.expected


def test_a_method_in_its_own_call_stub_is_not_its_own_caller(bench, jvm):
    for caller in (stories.Stack.interpreted, stories.Stack.compiled):
        for at in stories.CALL_STUB:
            jvm.take(caller(jvm.thread(), "main").in_call_stub("tax", at))
    assert unwound(bench, jvm) == [["Shop.tax", "Shop.main", "start"]] * 4


@pytest.mark.slow
def test_interpreted_frames_have_their_lines_and_their_tier(bench, jvm):
    jvm.take(jvm.thread().interpreted("main", 12).compiled("price").interpreted("price", 39))
    bench.inject(jvm, methods=True)
    (lines,) = hotspot_lines(bench.output)
    assert [Path(lines[at]).name for at in (0, 2)] == ["Shop.java:23", "Shop.java:2"]
    for recording in (bench.input, bench.output):
        ((*_, frames, _),) = rows(read(recording))
        assert [one.tier for one in frames[2:]] == [Tier.OPTIMIZED, Tier.INTERPRETED]
        assert frames[2].method.name == frames[3].method.name == "Shop.price"


def test_the_address_of_an_unloaded_method_goes_to_the_next_one(bench, jvm):
    jvm.take(jvm.thread().interpreted("main"))
    jvm.list_methods("Plugin")
    jvm.take(jvm.thread().interpreted("main", owner="Plugin"))
    assert unwound(bench, jvm) == [["Shop.main", "start"], ["Plugin.main", "start"]]


def test_a_method_with_other_bytecode_is_not_taken_for_the_listed_one(bench, jvm):
    for _ in range(MANY):
        jvm.take(jvm.thread().interpreted("main", offset=0x5000).compiled("tax"))
    assert unwound(bench, jvm)[0] == ["Shop.tax", "Interpreter", "start"]
    assert "30 of 30 stacks" in bench.warnings["unnamed-interpreted"]


def test_a_short_copy_ends_in_a_frame_that_says_so(bench, jvm):
    stack = jvm.thread().interpreted("main").compiled("handle").native("leaf").compiled("tax")
    for words in range(1, 30):
        jvm.take(stack, words=words)
    *cut, whole = unwound(bench, jvm)
    assert whole == jvm.expected[0]
    assert all(one == [*whole[: len(one) - 1], CUT] for one in cut)
    assert set(bench.warnings) - {"no-inlined-frames"} == {"cut-stacks"}
    (warning,) = (one for one in bench.report.warnings if one.kind == "cut-stacks")
    assert "--call-graph dwarf," in warning.advice


def test_a_copy_that_stops_at_an_unused_page_says_so(bench, jvm):
    stack = jvm.thread()
    stack.words = [0] * (512 - 8)  # A page ends within the frame of `leaf`.
    stack.compiled("main").native("leaf").compiled("tax")
    stack.words[:512] = []
    stack.top -= 4096
    for _ in range(MANY):
        jvm.take(stack)
    assert unwound(bench, jvm)[0] == ["Shop.tax", "leaf", "[stack unfinished: page not copied]"]
    assert "never used" in "".join(one.advice for one in bench.report.warnings)


def test_a_caller_is_never_guessed(bench, jvm):
    for address in (0, stories.GARBAGE, stories.TOP - 64, 2**64 - 8) * 8:
        stack = jvm.thread().compiled("main").compiled("tax")
        stack.words[-6] = address
        jvm.take(stack)
    assert unwound(bench, jvm) == [["Shop.tax", CALLER_UNKNOWN]] * 32
    assert "32 of 32 stacks (100%)" in bench.warnings["unfinished-stacks"]
    assert "found for Shop.tax" in "".join(one.advice for one in bench.report.warnings)


def test_a_frame_that_is_its_own_caller_ends_the_stack(bench, jvm):
    stack = jvm.thread().interpreted("main").interpreted("tax")
    stack.words[-10] = stack.registers["bp"]
    jvm.take(stack)
    (names,) = unwound(bench, jvm)
    assert names[-1] == CALLER_UNKNOWN and len(names) <= 4


def test_virtual_threads_are_warned_of_with_their_share(bench, jvm):
    barrier = jvm.stub("cont_returnBarrier", "90c3")
    hook = jvm.stub("notify_jvmti_vthread_mount", "90c3")
    for _ in range(MANY):
        jvm.take(jvm.thread().jump("barrier", barrier).compiled("tax"))
        jvm.take(jvm.thread().compiled("main").jump("hook", hook))
    assert unwound(bench, jvm)[0] == ["Shop.tax", IN_THE_HEAP]
    assert "30 of 60 stacks (50%)" in bench.warnings["virtual-threads"]
    assert "30 of 60 stacks (50%)" in bench.warnings["agent-cost"]


@pytest.mark.slow
def test_a_binary_that_has_gone_is_taken_from_the_cache(bench, tmp_path):
    path = tmp_path / "libnative.so"
    path.write_bytes(stories.library()[0])
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).decode())[1]
    jvm = Jvm("/gone", build_id=bytes.fromhex(build_id))
    for _ in range(MANY):
        jvm.take(jvm.thread().compiled("main").native("leaf"))
    assert unwound(bench, jvm)[0][1:] == [BINARY_MISSING]
    assert "/gone/libnative.so" in "".join(one.advice for one in bench.report.warnings)

    run("perf", "--buildid-dir", tmp_path / "cache", "buildid-cache", "--add", path)
    assert unwound(bench, None, cache_dir=tmp_path / "cache")[0][1] == "Shop.main"
    drawn = bench.command("flamegraph", "--cache-dir", "cache", "-o", "-").stdout
    assert b";start;Shop.main;leaf " in drawn


def test_made_up_code_is_not_counted_as_compiled(bench, jvm):
    jvm.take(jvm.thread().interpreted("main").interpreted("handle").compiled("tax"), words=30)
    (process,) = bench.inject(jvm, methods=True).processes
    assert (process.loads, process.selected, len(process.dumps)) == (1 + len(NAMES), 1, 1)


def test_frame_pointers_are_missed_only_where_they_are_needed(bench, jvm):
    without_frame_pointers = struct.pack("<I", 0x4A564D01)
    jvm.dump.header = jvm.dump.header[:16] + without_frame_pointers + jvm.dump.header[20:]
    jvm.take(jvm.thread().compiled("main").compiled("tax"))
    bench.inject(jvm)
    assert "no-frame-pointers" in bench.warnings
    bench.inject(methods=True)
    assert "no-frame-pointers" not in bench.warnings


def test_other_jit_code_is_unwound_by_its_frame_pointer(bench, jvm):
    jvm.start(OTHER)
    framed = bytes.fromhex("55 4889e5").ljust(0x1E, b"\x90") + b"\xff\xd0".ljust(0xE2, b"\x90")
    jvm.load("outer", ARENA, pid=OTHER, code=framed)
    jvm.load("inner", ARENA + 0x100, pid=OTHER, code=framed)
    stack = jvm.thread()
    stack.words += [ARENA + 0x20, 0, stories.GARBAGE]
    stack.registers = {"ip": ARENA + 0x120, "bp": stack.sp + 8}
    jvm.take(stack, pid=OTHER)
    jvm.take(jvm.thread().compiled("main"))
    assert unwound(bench, jvm) == [["inner", "outer"], ["Shop.main", "start"]]
    assert unwound(bench, None, pids=[PID]) == [["Shop.main", "start"]]


def test_a_32_bit_process_gets_no_callers(bench, jvm):
    jvm.take(jvm.thread().compiled("main").compiled("tax"), bits=32)
    assert unwound(bench, jvm) == [["Shop.tax", CALLER_UNKNOWN]]


@pytest.mark.parametrize("how", [{"arch": "riscv64"}, {"event": Event(COPYING.has, registers=7)}])
def test_copies_that_we_cannot_unwind_are_kept(bench, tmp_path, how):
    jvm = Jvm(tmp_path, **how)
    jvm.take(jvm.thread().compiled("main"))
    report = bench.inject(jvm, "compressed", methods=True)
    assert "real-addresses" in bench.warnings and not report.method_view
    assert struct.pack("<4Q", *[stories.GARBAGE] * 4) in bench.output.read_bytes()


def test_a_page_says_which_machine_we_cannot_unwind(bench, tmp_path):
    jvm = Jvm(tmp_path, arch="riscv64")
    jvm.take(jvm.thread().compiled("main"))
    bench.write(jvm)
    details = {one.kind: one.details[0] for one in read(bench.input).warnings}
    assert details["other-machine"].endswith("copied on riscv64")


def test_samples_in_no_known_code_are_explained(bench, story):
    for _ in range(MANY):
        story.sample(0x1234)
    bench.write(story)
    assert {one.kind: one.share for one in with_gaps(read(bench.input)).warnings}[
        "unknown-code"
    ] == 1


@pytest.mark.parametrize(("size", "is_warned"), [(65_527, False), (40_000, True)])
def test_perf_may_drop_the_end_of_its_last_copy_if_a_record_is_full(bench, jvm, size, is_warned):
    stack = jvm.thread().compiled("main")
    jvm.take(stack)
    stack.words[:0] = struct.unpack("8000Q", random.Random(1).randbytes(64_000))
    jvm.take(stack, room=0)
    jvm.take(stack, room=0)
    records = jvm.recording.records
    packer = zstandard.ZstdCompressor().compressobj()
    whole = packer.compress(b"".join(records[:-2])) + packer.flush(
        zstandard.COMPRESSOBJ_FLUSH_BLOCK
    )
    whole += packer.compress(records[-2][:1000]) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    rest = packer.compress(records[-2][1000:] + records[-1]) + packer.flush()
    records[:] = [jvm.recording.framed(COMPRESSED, body) for body in (whole, rest[:size])]
    jvm.recording.features[COMPRESSION] = struct.pack("<5I", 0, 1, 1, 1, 1 << 19)
    assert unwound(bench, jvm)[0] == ["Shop.main", "start"]
    assert ("unfinished-recording" in bench.warnings) == is_warned


def test_the_default_layout_keeps_the_copies_of_a_plain_perf_record(bench, jvm):
    jvm.take(jvm.thread().compiled("main"))
    assert bench.inject(jvm, "compressed").copied_stacks == 1
    assert struct.pack("<4Q", *[stories.GARBAGE] * 4) in bench.output.read_bytes()


def test_a_recording_of_ours_gets_chains_with_real_addresses(bench, jvm, pack, hotspot):
    jvm.recording.name_command("perf", "record", "--no-buildid", "--no-buildid-cache")
    jvm.take(jvm.thread().interpreted("main", 12).compiled("price"))
    jvm.take(jvm.thread().compiled("price").interpreted("tax"))
    assert bench.inject(jvm, "compressed", pack=pack).copied_stacks == 0
    expected = [
        ["Shop.price", "Shop.main", "start"],
        ["Interpreter", "Shop.tax", "Shop.price", "start"],
    ]
    in_hotspot = hotspot_samples(bench.output, hotspot)
    for samples in (in_hotspot, *(perf_samples(bench.output, one, stacks=True) for one in PERFS)):
        assert [[frame.name for frame in one.frames] for one in samples] == expected
    assert Path(in_hotspot[0].frames[1].line).name == "Shop.java:2"
    ips = [one.frames[0].address for one in perf_samples(bench.output)]
    assert ips == [jvm.code["Shop.price"] + stories.CALLED, stories.INTERPRETING]


def test_the_stack_is_found_behind_vector_registers(bench, jvm):
    jvm.take(jvm.thread().compiled("main").compiled("tax"), simd=(2, 2, 1, 1, 7, 7, 7, 7, 7))
    assert unwound(bench, jvm, "compressed") == jvm.expected
