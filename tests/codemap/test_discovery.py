"""Which dump is whose."""

import json
import resource
from unittest import mock

import pytest

from jitinject import JitinjectError
from jitinject.codemap.discovery import matching
from tests.harness.builders.dump import Dump
from tests.harness.builders.story import ARENA, ARENA_SIZE, CHILD, OTHER, PID, SECOND, Story
from tests.harness.viewer import stacks_in

NAME = f"jit-{PID}.dump"


def one_method(story=None, pid=PID, name="method", arena=ARENA, **where):
    story = story or Story()
    story.start(pid, arena=arena, **where)
    story.load(name, arena, pid=pid)
    story.sample(arena, name, pid)
    return story


def another_run(time, address=ARENA):
    dump = Dump(PID, time)
    dump.load(time + 1000, "stale", address, 0x100)
    return dump


def test_the_recorded_path_comes_before_the_folder_of_the_input(bench):
    story = one_method(folder=bench.folder / "run", file=f"run/{NAME}")
    story.beside[NAME] = another_run(story.now - 3_000_000)
    assert bench.names(story) == story.expected
    assert bench.report.processes[0].dumps == (str(bench.folder / "run" / NAME),)
    assert [path.name for path in (bench.folder / "run").iterdir()] == [NAME]


@pytest.mark.parametrize(
    ("file", "given"),
    [
        (f"out/{NAME}", f"{{}}/out/{NAME}"),
        (f"out/deep/{NAME}", "{}/out"),
        ("renamed", "{}/renamed"),
        ("renamed", f"{PID}={{}}/renamed"),
        (f"out/app-jit-{PID}.dump", "{}/out"),
    ],
)
def test_a_dump_that_is_given(bench, file, given):
    story = one_method(file=file)
    assert bench.names(story, dumps=[given.format(bench.folder)]) == story.expected
    assert bench.report.exact


def test_a_deleted_marker_still_names_its_dump(bench):
    story = Story()
    story.exec()
    story.map(0x1000, 0x1000, f"/gone/{NAME} (deleted)")
    story.dumps[PID] = story.beside[NAME] = Dump(PID, story.now)
    story.load("method", ARENA)
    story.sample(ARENA, "method")
    assert bench.names(story) == story.expected


def test_a_missing_dump_is_reported_with_the_paths_tried(bench):
    assert bench.names(one_method(file="elsewhere")) == ["[unknown]"]
    detail = bench.warnings["missing-dump"]
    assert all(part in detail for part in (f"pid {PID}", f"/gone/{NAME}", f"{bench.folder}/{NAME}"))


@pytest.mark.parametrize("distance", [-100 * SECOND, -2 * SECOND, 100 * SECOND])
def test_the_dump_of_another_run_with_the_same_pid_is_not_used(bench, distance):
    story = one_method()
    story.beside[NAME] = another_run(story.now + distance)
    assert bench.names(story) == ["[unknown]"]
    assert list(bench.warnings) == ["foreign-dump"]


def test_another_runs_dump_at_the_recorded_path_gives_way(bench):
    story = one_method(folder=bench.folder / "run")
    story.beside[f"run/{NAME}"] = another_run(story.now + 100 * SECOND)
    assert bench.names(story) == story.expected


def test_two_processes_with_one_pid_each_get_their_own_dump(bench):
    story = one_method(name="first", file=f"dumps/1/{NAME}")
    story.tick(5 * SECOND)
    story.fork(PID, OTHER)
    one_method(story, name="second", file=f"dumps/2/{NAME}")
    assert bench.names(story, dumps=[bench.folder / "dumps"]) == story.expected
    assert len(bench.elf_files()) == 2


@pytest.mark.parametrize(("pause", "apart"), [(5 * SECOND, 0), (0, ARENA_SIZE)])
def test_containers_are_told_apart_by_time_or_by_address(bench, pause, apart):
    story = Story()
    for n, pid in enumerate([PID, CHILD, OTHER]):
        story.tick(pause)
        one_method(story, pid, f"in{n}", ARENA + n * apart, inner=1, file=f"c/{-n}/jit-1.dump")
    assert bench.names(story, dumps=[bench.folder / "c"]) == story.expected
    assert bench.report.exact


@pytest.fixture
def twins():
    """Two containers that start at the same moment, with their arenas at the same address."""
    story, began = Story(), Story().now
    for pid in (PID, OTHER):
        story.now = began
        one_method(story, pid, f"in{pid}", inner=1, file=f"c/{pid}/jit-1.dump")
    return story


def test_an_ambiguous_match_is_not_guessed(bench, twins):
    assert bench.names(twins, dumps=[bench.folder / "c"]) == ["[unknown]"] * 2
    assert list(bench.warnings) == ["ambiguous-dump"]


def test_one_dump_that_fits_two_processes_goes_to_neither(bench, twins):
    assert bench.names(twins, dumps=[bench.folder / f"c/{PID}"]) == ["[unknown]"] * 2
    assert f"{PID}, {OTHER}" in bench.warnings["ambiguous-dump"]


def test_the_user_settles_an_ambiguous_match(bench, twins):
    given = [f"{pid}={bench.folder}/c/{pid}/jit-1.dump" for pid in (PID, OTHER)]
    assert bench.names(twins, dumps=given) == twins.expected


def test_two_copies_of_a_dump_are_no_ambiguity(bench):
    story = one_method(file=f"c/a/{NAME}")
    story.beside[f"c/b/{NAME}"] = story.dumps[PID]
    assert bench.names(story, dumps=[bench.folder / "c"]) == story.expected


def test_a_given_dump_that_fits_nobody_is_reported(bench):
    story = one_method()
    story.beside["stray.dump"] = Dump(77, 1)
    assert bench.names(story, dumps=[bench.folder / "stray.dump"]) == story.expected
    assert "stray.dump" in bench.warnings["unused-dump"]


@pytest.mark.parametrize(
    ("given", "why"), [("absent", "no such file"), ("perf.data", "a perf rec")]
)
def test_a_given_file_that_is_no_dump_is_an_error(bench, given, why):
    with pytest.raises(JitinjectError, match=why):
        bench.inject(one_method(), dumps=[bench.folder / given])


def test_without_a_marker_the_warning_says_how_to_switch_jitdump_on(bench):
    story = Story()
    story.map(0x1000, 0x1000, "/usr/bin/node")
    (notice,) = bench.inject(story).warnings
    assert (notice.kind, "--perf-prof" in notice.advice) == ("no-marker", True)


def test_hundreds_of_processes_need_few_descriptors(bench):
    story = Story()
    for pid in range(PID, PID + 300):
        one_method(story, pid, f"of{pid}")
    bench.write(story)
    done = bench.command(
        "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["named_samples"] == 300
    assert [stack[0] for stack in stacks_in(bench.output)] == story.expected


def test_the_pid_option_gives_no_process_anothers_dump(bench):
    story = one_method(inner=1, file="a/jit-1.dump", inode=11)
    story.now -= SECOND // 2
    story.start(OTHER, inner=1, file="gone", inode=12)
    story.now += SECOND
    story.sample(ARENA, pid=OTHER)
    assert bench.names(story, dumps=[bench.folder / "a"], pids=[OTHER]) == ["[unknown]"]
    assert f"pid {OTHER}" in bench.warnings["foreign-dump"]
    assert bench.names(story, dumps=[bench.folder / "a"], pids=[PID]) == ["method"]
    assert bench.report.exact


def test_who_loses_a_given_dump_still_finds_its_own(bench):
    story = one_method(inner=1, file="given/jit-1.dump")
    story.tick(SECOND // 2)
    one_method(story, OTHER, "own", inner=1, folder=bench.folder / "run", file="run/jit-1.dump")
    assert bench.names(story, dumps=[bench.folder / "given"]) == story.expected
    assert bench.report.exact


@pytest.fixture
def two_dumps(bench):
    """The first is at its recorded path, and the second has been moved."""
    story = one_method(name="script", folder=bench.folder / "x", file=f"x/{NAME}")
    story.tick(3 * SECOND)
    story.load("more script", ARENA + 0x200)
    story.announce(file=f"y/{NAME}")
    story.load("wasm", ARENA + 0x1000)
    story.sample(ARENA + 0x1000, "wasm")
    return story


@pytest.mark.parametrize("given", [f"{{}}/y/{NAME}", f"{PID}={{}}/y/{NAME}", "{}"])
def test_a_given_dump_does_not_hide_a_second_one(bench, two_dumps, given):
    assert bench.names(two_dumps, dumps=[given.format(bench.folder)]) == two_dumps.expected
    assert bench.report.exact


def test_a_copy_of_one_dump_does_not_stand_in_for_another(bench, two_dumps):
    two_dumps.beside[NAME] = two_dumps.beside[f"x/{NAME}"]
    assert bench.names(two_dumps) == ["script", "[unknown]"]
    assert list(bench.warnings) == ["missing-dump"]


def test_a_dump_given_by_pid_is_not_for_the_stub_before_the_exec(bench):
    story = Story()
    story.recording.comm(0, PID, "perf-exec")
    story.recording.mmap(0, PID, 0x1000, 0x1000, "/usr/bin/perf")
    one_method(story, file="renamed")
    assert bench.names(story, dumps=[f"{PID}={bench.folder}/renamed"]) == story.expected
    assert (len(bench.report.processes), bench.report.exact) == (1, True)


@pytest.mark.parametrize(("pause", "apart"), [(SECOND, 0), (0, ARENA_SIZE)])
def test_many_containers_try_few_dumps_each(bench, pause, apart):
    story, count = Story(), 100
    for n in range(count):
        story.tick(pause)
        one_method(story, PID + n, f"in{n}", ARENA + n * apart, inner=1, file=f"c/{n}/jit-1.dump")
    del story.beside["c/7/jit-1.dump"]
    story.expected[7] = "[unknown]"
    with mock.patch.object(matching, "fit", wraps=matching.fit) as fit:
        assert bench.names(story, dumps=[bench.folder / "c"]) == story.expected
    assert fit.call_count <= 20 * count
    assert f"pid {PID + 7}" in bench.warnings["foreign-dump"]
