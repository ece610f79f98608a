"""What the output holds: the input's records, the new mappings, and the trimmed remaps."""

import shutil

import pytest

from jitinject import inject
from jitinject.rewriting.layouts import planner as planning
from tests.harness.bench import contents
from tests.harness.builders.recording import MMAP2, ROUND, SAMPLE
from tests.harness.builders.story import ARENA, ARENA_SIZE, OTHER, PID, Story
from tests.harness.viewer import features_in, mappings_in, records_in, stacks_in


def growing(steps):
    """Each step adds a method, announces the whole arena again, and samples the first method."""
    story = Story()
    story.start()
    for step in range(steps):
        story.load(f"method{step}", ARENA + 0x200 * step)
        story.sample(ARENA + 0x200 * step, f"method{step}")
        story.map(ARENA, ARENA_SIZE + 0x1000 * (step + 1))
        story.sample(ARENA, "method0")
        story.recording.round()
    return story


def test_a_growing_arena_hides_no_code(bench, perf, pack):
    story = growing(10)
    assert bench.names(story, perf, pack=pack) == story.expected
    assert bench.report.processes[0].remaps_trimmed == 10


def test_without_the_region_map_names_are_lost(bench, monkeypatch):
    monkeypatch.setattr(planning, "trim_remaps", lambda mappings, code: {})
    assert bench.names(growing(10))[1::2] == ["[unknown]"] * 10


def test_a_trimmed_remap_keeps_its_new_part_and_offset(bench):
    bench.inject(growing(2))
    anonymous = [(one.start, one.size, one.pgoff) for one in mappings_in(bench.output, "//anon")]
    end = ARENA + ARENA_SIZE
    assert anonymous == [
        (ARENA, ARENA_SIZE, ARENA),
        (end, 4096, end),
        (end + 4096, 4096, end + 4096),
    ]


def test_the_output_grows_with_remaps_plus_methods(bench):
    bench.inject(growing(200))
    assert len(mappings_in(bench.output)) == len(mappings_in(bench.input)) + 200


def test_a_process_without_a_dump_is_not_touched(bench):
    story = growing(2)
    for size in (0x1000, 0x2000):
        story.map(ARENA, size, pid=OTHER)
    bench.inject(story)
    before, after = (mappings_in(path) for path in (bench.input, bench.output))
    assert [one for one in after if one.pid == OTHER] == before[-2:]


def test_each_load_is_mapped_once_and_by_the_main_thread(bench):
    story = growing(3)
    story.map(0x5000_0000, 4096, f"/gone/jit-{PID}.dump")
    bench.inject(story)
    new = [(one.pid, one.tid, one.name) for one in mappings_in(bench.output, "jitted")]
    assert new == [(PID, PID, f"{bench.elf_dir}/jitted-{PID}-{n}.so") for n in range(3)]
    assert bench.report.processes[0].loads == 3


def test_a_mapping_goes_before_the_first_record_that_is_no_earlier(bench, story, perf):
    base, recording = story.tick(), story.recording
    story.dumps[PID].load(base + 7, "seven", ARENA, 0x100)
    story.dumps[PID].load(base + 10, "ten", ARENA, 0x100)
    story.dumps[PID].load(base + 20, "after the end", ARENA, 0x100)
    for times in ([3, 5, 9], [4, 6, 8], [12]):
        for time in times:
            recording.sample(base + time, PID, ARENA if time > 7 else 1)
        recording.round()
    assert bench.names(story, perf, all_code=True)[-3:] == ["seven", "seven", "ten"]
    marks = {ROUND: "|", SAMPLE: "{}", MMAP2: "[{}]"}
    shown = [marks[one.kind].format(one.time - base) for one in records_in(bench.output)[3:]]
    assert " ".join(shown) == "3 5 [7] 9 | 4 6 8 | [10] 12 | [20]"


def test_unknown_records_and_features_pass_through(bench, story):
    story.recording.add(63, bytes(range(24)))
    story.recording.add(74, b"three")
    story.load("method", ARENA)
    story.recording.add(200, bytes(range(8)))
    story.recording.features[55] = b"from a future perf"
    story.sample(ARENA)
    bench.inject(story)
    assert [one for one in records_in(bench.output) if b"jitted" not in one.data] == records_in(
        bench.input
    )
    assert features_in(bench.output).items() > features_in(bench.input).items()
    assert stacks_in(bench.output) == [["method"]]


@pytest.mark.parametrize("low_memory", [False, True])
def test_edits_reach_every_window_of_a_long_recording(bench, story, low_memory):
    for step in range(40):
        story.load(f"method{step}", ARENA)
        story.map(ARENA, ARENA_SIZE + 0x1000 * step)
        story.sample(ARENA, f"method{step}")
        for _ in range(2):
            story.recording.add(63, bytes(60_000))
    bench.inject(story, low_memory=low_memory)
    assert [stack[0] for stack in stacks_in(bench.output)] == story.expected


def test_a_run_on_its_own_output_changes_nothing(bench, pack):
    bench.inject(growing(3), pack=pack)
    before = contents(bench.elf_dir)
    report = inject(bench.output, bench.folder / "again", elf_dir=bench.elf_dir, pack=pack)
    assert (bench.folder / "again").read_bytes() == bench.output.read_bytes()
    assert contents(bench.elf_dir) == before
    assert [notice.kind for notice in report.warnings] == ["already-injected"]


def test_the_same_input_gives_the_same_bytes(bench, pack):
    bench.inject(growing(5), pack=pack)
    first = contents(bench.folder)
    shutil.rmtree(bench.elf_dir)
    assert bench.command("--low-memory", *["--pack"] * pack).returncode == 0
    assert contents(bench.folder) == first
