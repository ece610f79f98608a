"""Who owns an address, and when; perf is the judge."""

import pytest

from jitinject import JitinjectError
from jitinject.codemap.timeline.space import LATE_WINDOW
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, OTHER, PID, SECOND, Story
from tests.harness.judges import hotspot_names, perf_samples
from tests.harness.viewer import mappings_in, symbols_in

A, B, C = ARENA + 0x1000, ARENA + 0x2000, ARENA + 0x3000


def test_code_is_named_from_its_first_byte_to_its_last(bench, story, perf, pack):
    story.load("method", A, 0x100)
    story.sample(A - 1)
    story.sample(A, "method")
    story.sample(A + 0xFF, "method")
    story.sample(A + 0x100)
    assert bench.names(story, perf, pack=pack) == story.expected
    assert (bench.report.jit_samples, bench.report.named_samples) == (4, 2)
    assert bench.report.exact


def test_a_reused_address_has_each_name_in_turn(bench, story, perf, pack):
    for name in ("first", "second", "third"):
        story.load(name, A)
        story.sample(A + 8, name)
    assert bench.names(story, perf, pack=pack) == story.expected
    assert hotspot_names(bench.output) == story.expected


def test_what_new_code_leaves_of_old_code_keeps_its_name(bench, story, perf, pack):
    story.load("old", A, 0x300)
    story.sample(A + 0x180, "old")
    story.load("new", A + 0x100, 0x100)
    story.sample(A + 0xFF, "old")
    story.sample(A + 0x180, "new")
    story.sample(A + 0x200, "old")
    assert bench.names(story, perf, pack=pack) == story.expected


def test_moved_code_is_named_at_its_new_place_only(bench, story, perf, pack):
    story.load("nomad", A)
    story.sample(A, "nomad")
    story.move("nomad", B)
    story.sample(B + 4, "nomad")
    story.sample(A)
    story.move("nomad", B + 0x80)
    story.sample(B + 0x90, "nomad")
    assert bench.names(story, perf, pack=pack) == story.expected
    assert pack or len(bench.elf_files()) == 1


def test_a_fork_inherits_the_code_as_of_the_fork(bench, story, perf, pack):
    story.load("before", A)
    story.fork()
    story.load("after", A)
    story.load("parent only", B)
    story.sample(A, "before", CHILD)
    story.sample(B, None, CHILD)
    story.sample(A, "after")
    story.fork(OTHER, CHILD)
    story.sample(A, "before", OTHER)
    assert bench.names(story, perf, pack=pack) == story.expected


def test_a_fork_with_a_dump_of_its_own_sees_both(bench, story, pack):
    story.load("inherited", A)
    story.fork()
    story.announce(CHILD)
    story.load("own", B, pid=CHILD)
    story.sample(A, "inherited", CHILD)
    story.sample(B, "own", CHILD)
    story.sample(B)
    assert bench.names(story, pack=pack) == story.expected


def test_a_fork_that_writes_into_its_parents_dump_keeps_that_code(bench, story, pack):
    story.load("common", A)
    story.fork()
    story.dumps[PID].load(story.stamp(), "of the child", A, 0x100, pid=CHILD)
    story.sample(A, "of the child", CHILD)
    story.sample(A, "common")
    assert bench.names(story, pack=pack) == story.expected


def test_a_remap_in_a_fork_spares_inherited_code(bench, story, pack):
    story.load("inherited", A)
    story.sample(A, "inherited")
    story.fork()
    story.sample(A, "inherited", CHILD)
    story.map(ARENA, 2 * ARENA_SIZE, pid=CHILD)
    story.sample(A, "inherited", CHILD)
    assert bench.names(story, pack=pack) == story.expected


def test_workers_that_share_an_arena_see_each_others_code(bench, pack):
    story = Story()
    story.exec()
    dump = story.announce()
    story.map(ARENA, ARENA_SIZE, "/dev/zero (deleted)", shared=True)
    story.fork(CHILD)
    story.fork(OTHER)
    dump.load(story.stamp(), "shared", A, 0x100, pid=CHILD)
    for pid in (PID, CHILD, OTHER):
        story.sample(A, "shared", pid)
    assert bench.names(story, pack=pack) == story.expected


@pytest.mark.parametrize("ending", ["exec", "pid reuse"])
def test_code_ends_with_its_process(bench, story, pack, ending):
    story.load("mortal", A)
    story.sample(A, "mortal")
    if ending == "exec":
        story.exec()
    else:
        story.recording.exit(story.tick(), PID)
        story.fork(PID, OTHER)
    story.map(ARENA, ARENA_SIZE)
    story.sample(A)
    assert bench.names(story, pack=pack) == story.expected


def test_a_thread_is_no_new_process(bench, story):
    story.load("method", A)
    story.recording.fork(story.tick(), PID, PID, tid=CHILD)
    story.sample(A, "method", tid=CHILD)
    assert bench.names(story) == story.expected


def test_a_file_mapped_over_code_ends_it(bench, story, library, pack):
    story.load("method", A)
    story.sample(A, "method")
    story.map(A, 0x1000, **library)
    story.sample(A, "native")
    story.map(ARENA, ARENA_SIZE)
    story.sample(A)
    story.tick(SECOND)
    story.load("successor", A)
    story.sample(A, "successor")
    assert bench.names(story, pack=pack) == story.expected


def test_a_name_from_a_file_is_only_ever_replaced_by_a_better_one(bench, story, library, pack):
    story.map(B, 0x1000, **library)
    story.load("left", B - 0x100)
    story.load("right", B + 0x1000)
    story.sample(B + 0x200, "native")
    story.load("builtin", B + 0x200)
    story.load("another builtin", B + 0x600)
    for offset, name in [(-1, "left"), (0x200, "builtin"), (0x400, "native")]:
        story.sample(B + offset, name)
    for offset, name in [(0x600, "another builtin"), (0xFFF, "native"), (0x1000, "right")]:
        story.sample(B + offset, name)
    assert bench.names(story, pack=pack) == story.expected


@pytest.mark.parametrize("edge", [B, B + 0xF80])
def test_code_at_the_edges_of_a_file_keeps_its_name(bench, story, library, pack, edge):
    story.map(B, 0x1000, **library)
    story.load("at the edge", edge)
    story.load("inside", B + 0x200)
    for address, name in [(edge, "at the edge"), (B + 0x200, "inside"), (B + 0x400, "native")]:
        story.sample(address, name)
    assert bench.names(story, pack=pack) == story.expected


def test_new_code_in_a_file_does_not_hide_the_file_before_its_time(bench, story, library, pack):
    story.load("dead", B, 0x400)
    story.sample(B + 0x200, "dead")
    story.map(B - 0x100, 0x1000, **library)
    story.load("first", B)
    story.sample(B + 0x100, "native")
    story.load("second", B + 0x100, 0x300)
    story.sample(B, "first")
    story.sample(B + 0x100, "second")
    assert bench.names(story, pack=pack) == story.expected


def test_a_late_load_does_not_hide_a_file_that_is_still_there(bench, story, library, pack):
    story.map(A - 0xF80, 0x1000, **library)
    story.sample(A + 0x80, "tardy")
    story.sample(A, "native")
    story.map(A, 0x1000)
    story.sample(A, "tardy")
    story.load("tardy", A)
    assert bench.names(story, pack=pack) == story.expected


@pytest.mark.parametrize(("delay", "name"), [(LATE_WINDOW, "tardy"), (LATE_WINDOW + 1, None)])
def test_a_late_load_gets_earlier_samples_within_the_window(bench, story, pack, delay, name):
    story.sample(A, name)
    story.dumps[PID].load(story.tick(delay), "tardy", A, 0x100)
    story.sample(A, "tardy")
    assert bench.names(story, pack=pack) == story.expected
    assert bench.report.late_samples == bool(name)


def test_a_late_load_takes_nothing_from_the_owner_before_it(bench, story, perf, pack):
    story.load("old", A, 0x100)
    story.sample(A + 0x120, "tardy")
    story.sample(A + 0x90, "old")
    story.load("tardy", A + 0x80, 0x100)
    story.sample(A + 0x90, "tardy")
    story.sample(A, "old")
    assert bench.names(story, perf, pack=pack) == story.expected
    assert bench.report.late_samples == 1


def test_a_late_load_survives_a_remap_before_its_report(bench, story, pack):
    story.sample(A, "tardy")
    story.map(ARENA, 2 * ARENA_SIZE)
    story.sample(A, "tardy")
    story.load("tardy", A)
    assert bench.names(story, pack=pack) == story.expected


def test_times_in_a_dump_may_step_back(bench, story, pack):
    early = story.tick()
    story.sample(A, "early")
    story.load("later", A)
    story.dumps[PID].load(early, "early", A, 0x100)
    story.sample(A, "later")
    assert bench.names(story, pack=pack) == story.expected


def test_code_from_before_perf_attached_is_named(bench, perf, pack):
    story = Story()
    story.announce()
    story.load("ancient", A)
    story.tick(3600 * SECOND)
    story.recording.records.clear()
    story.recording.comm(0, PID, "jit")
    story.recording.mmap(0, PID, 0x1000, 0x1000, f"/gone/jit-{PID}.dump")
    story.recording.mmap(0, PID, ARENA, ARENA_SIZE)
    story.sample(A, "ancient")
    assert bench.names(story, perf, pack=pack) == story.expected
    assert all(one.time > 0 for one in mappings_in(bench.output, "jitted"))


@pytest.mark.parametrize(
    ("all_code", "written"),
    [(False, {"leaf", "caller"}), (True, {"leaf", "caller", "cold", "dead"})],
)
def test_only_touched_code_is_written_unless_all_is_asked_for(
    bench, story, pack, all_code, written
):
    story.load("dead", A)
    story.load("leaf", A)
    story.load("caller", B)
    story.load("cold", C)
    story.sample(A, callers=[B + 5])
    bench.inject(story, all_code=all_code, pack=pack)
    assert {name for path in bench.elf_files() for *_, name in symbols_in(path)} == written
    (sample,) = perf_samples(bench.output, stacks=True)
    assert [frame.name for frame in sample.frames] == ["leaf", "caller"]


@pytest.fixture
def family(story):
    story.load("inherited", A)
    story.fork()
    story.start(OTHER)
    story.load("foreign", A, pid=OTHER)
    for pid in (PID, CHILD, OTHER):
        story.sample(A, pid=pid)
    return story


@pytest.mark.parametrize(
    "kept", [{PID: "inherited"}, {CHILD: "inherited"}, {CHILD: "inherited", OTHER: "foreign"}]
)
def test_pids_keep_only_those_processes(bench, family, kept):
    bench.inject(family, pids=list(kept))
    assert {sample.pid: sample.name for sample in perf_samples(bench.output)} == kept
    assert {one.pid for one in mappings_in(bench.output, "jitted")} == set(kept)


def test_an_unknown_pid_is_a_warning_and_only_unknown_ones_an_error(bench, family):
    bench.inject(family, pids=[PID, 77])
    assert "77" in bench.warnings["unknown-pid"]
    with pytest.raises(JitinjectError, match="no process with the pid 77"):
        bench.inject(pids=[77])


def test_a_fork_does_not_see_what_its_parent_loads_later(bench, story, library, perf, pack):
    story.map(C, 0x1000, **library)
    story.load("early", A)
    story.load("builtin", C + 0x100)
    story.sample(A, "early")
    story.sample(C + 0x100, "builtin")
    story.fork()
    story.fork(OTHER, CHILD)
    story.tick(SECOND)
    story.load("later", B)
    story.load("later builtin", C + 0x400)
    story.sample(B, "later")
    story.sample(C + 0x400, "later builtin")
    for fork in (CHILD, OTHER):
        story.sample(B, None, fork)
        story.sample(C + 0x400, "native", fork)
    assert bench.names(story, perf, pack=pack) == story.expected


def test_text_that_a_program_moves_to_huge_pages_keeps_its_names(bench, library, perf, pack):
    story = Story()
    story.exec()
    story.map(0x40_0000, 0x1000, **library)
    story.map(0x40_0400, 0x400)
    story.sample(0x40_0500, "native")
    story.announce()
    story.map(ARENA, ARENA_SIZE)
    story.load("builtin", 0x40_0600)
    story.sample(0x40_0600, "builtin")
    story.sample(0x40_0500, "native")
    assert bench.names(story, perf, pack=pack) == story.expected
    assert (bench.report.jit_samples, bench.report.named_samples) == (1, 1)


def test_text_that_was_moved_before_perf_attached_keeps_its_names(bench, library, perf):
    story, path, pgoff = Story(), library["name"], library["pgoff"]
    story.recording.comm(0, PID, "program")
    story.recording.mmap(0, PID, 0x40_0000, 0x400, path, pgoff=pgoff)
    story.recording.mmap(0, PID, 0x40_0400, 0x400)
    story.recording.mmap(0, PID, 0x40_0800, 0x800, path, pgoff=pgoff + 0x800)
    for address in (0x40_0000, 0x40_0500, 0x40_0FFF):
        story.sample(address, "native")
    assert bench.names(story, perf) == story.expected
    assert hotspot_names(bench.output) == story.expected


def test_memory_where_a_library_was_is_not_taken_for_its_text(bench, story, library):
    story.map(B, 0x1000, **library)
    story.map(B + 0x400, 0x400)
    story.sample(B + 0x500)
    assert bench.names(story) == story.expected


def test_a_move_frees_only_what_the_moved_code_still_owns(bench, story, pack):
    story.load("nomad", A, 0x300)
    story.load("settler", A + 0x100)
    first_dump = story.dumps[PID]
    story.announce(folder="/gone/too", file=f"second/jit-{PID}.dump")
    story.load("of another dump", A + 0x200)
    first_dump.move(story.stamp(), 0, A, B, 0x300)
    for address, name in [(A, None), (A + 0x100, "settler"), (A + 0x200, "of another dump")]:
        story.sample(address, name)
    story.sample(B, "nomad")
    assert bench.names(story, pack=pack, dumps=[bench.folder / "second"]) == story.expected


def test_moves_of_one_moment_may_follow_each_other(bench, story, pack):
    story.load("first", A)
    story.load("second", B)
    moment = story.stamp()
    story.dumps[PID].move(moment, 0, A, B, 0x100)
    story.dumps[PID].move(moment, 1, B, C, 0x100)
    for address, name in [(A, None), (B, "first"), (C, "second")]:
        story.sample(address, name)
    assert bench.names(story, pack=pack) == story.expected
