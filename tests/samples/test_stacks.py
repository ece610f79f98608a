"""Stacks, weights and lines, read from built recordings."""

import random
import shutil
from contextlib import suppress

import pytest

from jitinject import JitinjectError
from jitinject.formats.perfdata import survey
from jitinject.samples import printed, table
from jitinject.support.arrays import tree
from tests.commands.test_flamegraph import folded
from tests.fuzz import mutated
from tests.harness.builders.recording import CONTEXT_KERNEL, CONTEXT_USER, PLAIN, Event, Has
from tests.harness.builders.shop import Shop
from tests.harness.builders.story import ARENA, CHILD, FORMS, OTHER, PID, Story, write_files
from tests.harness.profiles import by_perf, by_product, read, rows
from tests.test_released import stored  # noqa: F401

LIBRARY = 0x5000_0000
KERNEL = 0xFFFF_FFFF_8100_0000
LAYOUTS = {"per-method": {}, "packed": {"pack": True}, "methods": {"methods": True}}
EVENTS = {
    "chains": [Event()],
    "no chains": [Event(PLAIN)],
    "fixed period": [Event(Has.IP | Has.TID | Has.TIME | Has.CALLCHAIN)],
    "two events": [Event(PLAIN | Has.IDENTIFIER | Has.CALLCHAIN), Event(PLAIN | Has.IDENTIFIER)],
    "branches, which perf reads": [Event(PLAIN | Has.CALLCHAIN | Has.BRANCH_STACK)],
}


def busy_story(library, events, order="<"):
    """Three processes, in which JIT code and a library take each other's addresses."""
    dice, story = random.Random(1), Story(*events, order=order)
    story.recording.name_events(*["cycles:u", "faults"][: len(events)])
    for pid in (PID, OTHER):
        story.start(pid)
    pids = [PID, OTHER]
    for step in range(600):
        pid = dice.choice(pids)
        if step == 300:
            story.fork()
            pids.append(CHILD)
        elif step % 150 == 20:
            story.map(LIBRARY, 0x1000, pid=pid, **library)
        elif step % 150 == 100:
            story.map(LIBRARY + 0x800, 0x800, "/gone/libother.so", pid=pid)
        elif step % 7 == 0 and pid != CHILD:
            story.load(f"method{dice.randrange(9)}", ARENA + 0x100 * dice.randrange(6), pid=pid)
        places = [ARENA + 0x100 * n + 0x10 for n in range(7)] + [LIBRARY + 0x10, LIBRARY + 0x900, 0]
        ip, *callers = dice.choices(places, k=dice.randint(1, 6))
        in_kernel = [CONTEXT_KERNEL, KERNEL, KERNEL + 8] if step % 5 == 0 else []
        story.sample(
            ip, pid=pid, tid=pid + 100 * dice.randrange(2), event=dice.randrange(len(events)),
            chain=[*in_kernel, CONTEXT_USER, ip, *callers], period=dice.randint(1, 2**40),
        )  # fmt: skip
    return story


def lines_of(profile):
    return sorted(
        [f"{one.method.name} {one.code.name.lower()} {one.file}:{one.line}" for one in frames]
        for _, _, frames, _ in rows(profile)
    )


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("events", EVENTS)
def test_each_stack_weighs_what_perf_script_prints(
    bench, library, perf, layout, events, monkeypatch
):
    bench.inject(busy_story(library, EVENTS[events]), **LAYOUTS[layout])
    monkeypatch.setattr(survey, "WINDOW", 4096)
    expected = by_perf(bench.output, perf)
    met = {name for *_, names in expected for name in names or ["?"]}
    assert {"native", "method3", "?"} <= met
    assert by_product(bench.output, perf) == expected


def test_a_worker_finds_the_same_stacks(bench, library, monkeypatch):
    bench.inject(busy_story(library, EVENTS["chains"]))
    monkeypatch.setattr(survey, "WINDOW", 4096)
    assert by_product(bench.output, workers=1) == by_perf(bench.output)


@pytest.mark.parametrize("events", ["chains", "branches, which perf reads"])
def test_many_parts_give_the_same_stacks(bench, library, monkeypatch, events):
    bench.inject(busy_story(library, EVENTS[events]))
    monkeypatch.setattr(survey, "WINDOW", 4096)
    monkeypatch.setattr(printed, "SAMPLES_AT_ONCE", 40)
    monkeypatch.setattr(table, "NODES_OF_A_PART", 100)
    monkeypatch.setattr(tree, "FEWEST_IN_A_TURN", 100)
    assert by_product(bench.output, workers=1) == by_perf(bench.output)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_raw_recording_of_any_form_is_shown_in_the_method_view(bench, library, form):
    story = busy_story(library, EVENTS["chains"])
    bench.inject(story, methods=True)
    bench.input.unlink()
    bench.write(story, form)
    ours, perfs = by_product(bench.input), by_perf(bench.output)
    assert {key[1:]: weight for key, weight in ours.items()} == {
        key[1:]: weight for key, weight in perfs.items()
    }


def test_the_other_byte_order_gives_the_same_stacks(bench, library):
    found = []
    for order in "<>":
        bench.write(busy_story(library, EVENTS["two events"], order))
        found.append(by_product(bench.input))
    assert found[0] == found[1]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("events", ["chains", "branches, which perf reads"])
def test_a_caller_has_the_line_of_its_call(bench, perf, layout, events):
    story = Story(*EVENTS[events])
    story.start()
    lines = [(0, 700, "a.js"), (0x10, 3, "b.js"), (0x20, 200_000, "a.js")]
    for address in (ARENA, ARENA + 0x100):
        story.load("twice compiled", address, lines=lines)
    story.load("bare", ARENA + 0x200)
    story.sample(ARENA + 0x10, callers=[ARENA + 0x110, ARENA + 0x210, ARENA + 0x121])
    bench.inject(story, **LAYOUTS[layout])
    assert lines_of(read(bench.output, perf)) == [
        [
            "twice compiled jit a.js:200000",
            "bare jit :0",
            "twice compiled jit a.js:700",
            "twice compiled jit b.js:3",
        ]
    ]


def test_kinds_of_code_are_told_apart(bench, story, library, perf):
    story.map(LIBRARY, 0x1000, **library)
    story.recording.add(
        1,
        story.recording.pack("iiQQQ32s16x", -1, 0, KERNEL, 4096, KERNEL, b"[kernel.kallsyms]_text"),
        1,
    )
    story.load("outer", ARENA, inlined={0: [("inner", "I.java", 4), ("outer", "O.java", 16)]})
    callers = [LIBRARY + 8, 0x99, ARENA + 0x5000, 0x99]
    story.sample(KERNEL, chain=[CONTEXT_KERNEL, KERNEL + 8, CONTEXT_USER, ARENA + 8, *callers])
    bench.write(story)
    ((*user, kernel),) = lines_of(read(bench.input, perf))
    assert user == [
        "[JIT code without a name] unknown :0",
        "[unknown] unknown :0",
        "native native :0",
        "outer jit O.java:16",
        "inner inlined I.java:4",
    ]
    assert kernel.endswith(" kernel :0")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tiers_of_a_method_merge(bench, story, layout):
    for number, tier in enumerate("~^*"):
        story.load(f"JS:{tier}f /app.js:1:1", ARENA + 0x100 * number)
        story.sample(ARENA + 0x100 * number)
    bench.inject(story, **LAYOUTS[layout])
    assert {key[-1]: weight for key, weight in by_product(bench.output).items()} == {
        ("JS:f /app.js:1:1",): 3000
    }


@pytest.mark.parametrize(
    "chain", [[], [CONTEXT_USER], [CONTEXT_USER, ARENA + 0x108, 2**64 - 1, ARENA + 0x108]]
)
def test_a_sample_without_a_sound_chain_has_its_ip(bench, story, chain):
    story.recording.name_events("cycles")
    story.load("running", ARENA)
    story.load("other", ARENA + 0x100)
    story.sample(ARENA + 8, chain=chain)
    bench.inject(story, methods=True)
    assert lines_of(read(bench.output)) == [["running jit :0"]]
    assert by_product(bench.output) == by_perf(bench.output)


def test_a_thread_has_its_last_name_and_a_reused_tid_another(bench, story):
    story.load("spin", ARENA)
    for name in ("worker", None):
        story.recording.fork(story.tick(), PID, PID, tid=PID + 50)
        story.sample(ARENA, tid=PID + 50)
        if name:
            story.recording.comm(story.tick(), PID, name, tid=PID + 50)
            story.sample(ARENA, tid=PID + 50)
    bench.write(story)
    found = {thread: weight for _, thread, _, weight in rows(read(bench.input))}
    assert found == {(PID, "jit", PID + 50, "worker"): 2000, (PID, "jit", PID + 50, "jit"): 1000}


def test_a_recording_that_moved_with_its_elf_folder_keeps_its_lines(bench, story, perf):
    story.load("spin", ARENA, lines=[(0, 7, "a.js")])
    story.sample(ARENA)
    bench.inject(story)
    (elsewhere := bench.folder / "elsewhere").mkdir()
    for path in (bench.output, bench.elf_dir):
        shutil.move(path, elsewhere)
    assert lines_of(read(elsewhere / bench.output.name, perf)) == [["spin jit a.js:7"]]


def test_perf_gets_binaries_that_have_gone_from_the_cache(bench, story, library, perf):
    copy = shutil.copy(library["name"], bench.folder / "libgone.so")
    story.map(LIBRARY, 0x1000, **library | {"name": str(copy)})
    story.load("spin", ARENA)
    story.sample(LIBRARY + 8, callers=[ARENA + 8])
    bench.inject(story, cache_dir=bench.folder / "cache")
    copy.unlink()
    assert [key[-1] for key in by_product(bench.output, perf)] == [("spin", "?")]
    found = by_product(bench.output, perf, [bench.folder / "empty", bench.folder / "cache"])
    assert [key[-1] for key in found] == [("spin", "native")]


@pytest.mark.parametrize("name", ["perf.jit.data", "packed.data"])
def test_what_a_release_wrote_is_read(stored, name):  # noqa: F811
    ours = {key[-1] for key in by_product(stored / name)}
    assert ours == {key[-1] for key in by_perf(stored / name)} and len(ours) > 1


@pytest.mark.slow
def test_damaged_chains_give_stacks_or_a_message(bench, library):
    files, dice, read_well = busy_story(library, EVENTS["two events"]).files(), random.Random(1), 0
    for _ in range(60):
        write_files(bench.folder, files | {"perf.data": mutated(files["perf.data"], dice)})
        with suppress(JitinjectError):
            read_well += bool(by_product(bench.input))
    assert read_well > 10


def test_a_caller_is_renamed_when_other_code_takes_its_place(bench):
    """Two samples in a row have the very same return addresses."""
    story = Shop()
    ip, *callers = story.addresses([["main"], ["old"], ["leaf"]])
    story.sample(ip, callers=callers, period=1)
    story.sample(ip, callers=callers, period=2)
    story.load("new", callers[0] - 4, 0x400)
    story.sample(ip, callers=callers, period=4)
    bench.write(story)
    assert folded(bench) == ["shop;main;new;leaf 4", "shop;main;old;leaf 3"]
