"""V8's log, written plainly here. tests/live/test_v8_log.py has those of Node and Deno."""

import base64
import json
import random

import pytest

from jitinject.runtimes.v8 import log as v8_log
from tests.harness.bench import Bench
from tests.harness.builders.story import ARENA, PID, Story
from tests.harness.judges import agreed_by_hotspots, perf_samples
from tests.runtimes.test_source_maps import a_map

LOG = f"isolate-0x1-{PID}-v8.log"
MAIN = "// é😀,\\\r\nfunction total() {\n  return tax();\n}\n"
LIB = "\n\n\nfunction tax() {\n  return 1;\n}\n"
TOTAL, TAX = "JS:total /gone/main.js:2:15", "JS:tax /gone/lib.js:4:13"


def escaped(text):
    units = memoryview(text.encode("utf-16-le")).cast("H")
    return "".join(
        chr(unit) if 32 <= unit < 127 and chr(unit) not in ",\\" else f"\\u{unit:04x}"
        for unit in units
    )


def at(text, part):
    return len(text[: text.index(part)].encode("utf-16-le")) // 2


def script(number, name, text):
    return f"script-source,{number},{escaped(name)},{escaped(text)}\n"


def code(address, name, function, number, start, tables=",,"):
    return (
        f"code-creation,JS,13,1,{address:#x},256,{name.removeprefix('JS:')},{function:#x},*\n"
        f"code-source-info,{address:#x},{number},{start},999,{tables}\n"
    )


def total_at(address, inlined=0xB0):
    """`total`, with `tax` inlined from offset 32 to 64."""
    call = at(MAIN, "tax()")
    tables = f"C8O{at(MAIN, '() {')}C32O{at(LIB, 'return')}I0C64O{call},F0O{call},S{inlined:#x}"
    return code(address, TOTAL, 0xA0, 1, at(MAIN, "() {"), tables)


START = (
    "v8-version,11,3\n"
    + script(1, "/gone/main.js", MAIN)
    + script(2, "/gone/lib.js", LIB)
    + code(0x1000, TAX, 0xB0, 2, at(LIB, "() {"))
)
INLINED = [(TAX, "/gone/lib.js:5"), (TOTAL, "/gone/main.js:3")]


def told(log, offsets=(40,), name=TOTAL, file=LOG):
    story = Story()
    story.start()
    story.load(name.replace("JS:", "JS:*"), ARENA)
    for offset in offsets:
        story.sample(ARENA + offset)
    if log:
        story.beside[file] = log.encode()
    return story


def stacks(bench, story, **options):
    bench.inject(story, methods=True, **options)
    return agreed_by_hotspots(bench.output, lambda one: [(f.name, f.line) for f in one.frames])


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize("chunk", [7, v8_log.CHUNK])
def test_an_inlined_function_has_its_own_frame_file_and_line(bench, monkeypatch, chunk):
    monkeypatch.setattr(v8_log, "CHUNK", chunk)
    assert stacks(bench, told(START + total_at(ARENA), (0, 31, 32, 64))) == [
        [(TOTAL, "/gone/main.js:2")],
        [(TOTAL, "/gone/main.js:2")],
        INLINED,
        [(TOTAL, "/gone/main.js:3")],
    ]
    assert not bench.warnings


def test_a_function_is_followed_when_the_collector_moves_it(bench):
    log = START + "sfi-move,0xb0,0xc0\n" + total_at(ARENA, inlined=0xC0)
    assert stacks(bench, told(log)) == [INLINED]


def test_a_function_from_before_the_log_counts_as_its_caller(bench):
    """Here it has even been moved to where a known one was, and another comes there later."""
    log = START + "sfi-move,0xc0,0xb0\n" + total_at(ARENA) + code(0x2000, TAX, 0xB0, 2, 15)
    assert stacks(bench, told(log)) == [INLINED[1:]]


def test_code_that_takes_the_place_of_equal_code_has_its_own_frames(bench):
    story = told(START + total_at(ARENA) + total_at(ARENA, inlined=0xC0))
    story.load(TOTAL.replace("JS:", "JS:*"), ARENA)
    story.sample(ARENA + 40)
    assert stacks(bench, story) == [INLINED, INLINED[1:]]


def test_a_top_level_from_the_cache_of_compiled_code_has_its_usual_name(bench):
    cached, usual = "JS: /gone/main.js:1:34", "JS: /gone/main.js:1:1"
    log = START + code(ARENA, cached, 0xD0, 1, 0) + code(0x2000, usual, 0xD0, 1, 0)
    assert [name for name, _ in stacks(bench, told(log, name=cached))[0]] == [usual]


def test_code_that_only_the_perf_map_has_gets_its_frames_too(bench):
    story = told(START + total_at(ARENA + 0x1000), [0x1000 + 40])
    line = f"{ARENA + 0x1000:x} 100 {TOTAL.replace('JS:', 'JS:*')}\n"
    story.beside[f"perf-{PID}.map"] = line.encode()
    assert stacks(bench, story) == [INLINED]


@pytest.mark.parametrize(
    ("file", "given"),
    [
        ("v8.log", None),
        (f"perf.data.dumps/isolate-0x1-{PID}-17-v8.log", None),
        (f"v8-logs/{LOG}", None),
        (f"elsewhere/below/{LOG}", "elsewhere"),
        ("elsewhere/any name", "elsewhere/any name"),
    ],
)
def test_a_log_is_found_nearby_or_given(bench, file, given):
    dumps = [bench.folder / given] if given else []
    assert stacks(bench, told(START + total_at(ARENA), file=file), dumps=dumps) == [INLINED]
    assert not bench.warnings


@pytest.mark.parametrize(
    ("log", "kind", "reason"),
    [
        (None, "no-inlined-frames", "no log of V8"),
        ("v8-version,11\nnew,CodeRange,0x1,0\n", "no-inlined-frames", "no log of V8"),
        (START + total_at(ARENA + 0x100), "unused-log", "from another run"),
        (START + total_at(ARENA).replace("total", "other"), "no-inlined-frames", "lack some"),
        (START + total_at(ARENA)[:-1], "unused-log", "is cut off"),
        (START + total_at(ARENA).replace(",S0xb0", "I0,S0xb0"), "unused-log", "cannot be read"),
        (START + total_at(ARENA).replace("F0", "F7"), "unused-log", "cannot be read"),
    ],
    ids=["none", "idle", "foreign", "other code", "cut off", "circle", "no such function"],
)
def test_without_a_fitting_log_inlined_functions_are_said_to_count_as_callers(
    bench, log, kind, reason
):
    report = bench.inject(told(log), methods=True)
    assert [one.name for one in perf_samples(bench.output)] == [TOTAL]
    assert list(bench.warnings) == [kind] and reason in bench.warnings[kind]
    assert "count as their callers" in report.warnings[0].advice


def test_the_default_layout_says_nothing_about_logs(bench):
    assert not bench.inject(told(None)).warnings


def with_map(url):
    return f"var t=e=>2*e;\n//# sourceMappingURL={url}\n"


MAP = json.dumps(a_map([[(4, 0, 7, 6, 0), (6, 0, 7, 14), (9, 0, 8, 0)]], ["a.ts"], ["twice"]))
INLINE_MAP = "data:application/json;base64," + base64.b64encode(MAP.encode()).decode()


def stack_of_t(bench, name, text):
    generated = f"JS:t {name}:1:7"
    log = "v8-version,11\n" + script(1, name or "<unknown>", text)
    log += code(ARENA, generated, 0xA0, 1, 6, "C0O9,,")
    return stacks(bench, told(log, name=generated))[0]


@pytest.mark.parametrize("on_disk", [None, "rebuilt since\n" * 9])
def test_the_map_in_the_compiled_text_holds_whatever_is_on_disk(bench, on_disk):
    if on_disk:
        (bench.folder / "a.js").write_text(on_disk)
    stack = stack_of_t(bench, f"{bench.folder}/a.js", with_map(INLINE_MAP) + "}});")
    assert stack == [(f"JS:twice {bench.folder}/a.ts:8:15", f"{bench.folder}/a.ts:9")]
    assert not bench.warnings


def test_evaluated_code_has_the_name_and_the_map_of_its_comments(bench):
    named = "var t=e=>2*e;\n//# sourceURL=webpack://app/src/a.js\n"
    assert stack_of_t(bench, "", named)[0][0] == "JS:t webpack://app/src/a.js:1:7"
    mapped = named + f"//# sourceMappingURL={INLINE_MAP}"
    assert stack_of_t(bench, "", mapped)[0][0] == "JS:twice webpack://app/src/a.ts:8:15"


@pytest.mark.parametrize(
    ("compiled", "on_disk", "reason"),
    [
        (with_map("a.map"), with_map("a.map"), None),
        (with_map("a.map"), "\n" + with_map("a.map"), "not the one that was compiled"),
        ("var t=e=>2*e;", "// a type\n" * 9, "names no map"),
    ],
    ids=["the same", "rebuilt", "compiled in memory"],
)
def test_a_map_on_disk_only_fits_the_script_on_disk(bench, monkeypatch, compiled, on_disk, reason):
    monkeypatch.setattr("jitinject.formats.perfdata.wall_clock.end_of", lambda *recording: 4e9)
    (bench.folder / "a.js").write_text(on_disk)
    (bench.folder / "a.map").write_text(MAP)
    ((name, _),) = stack_of_t(bench, f"{bench.folder}/a.js", compiled)
    assert name.startswith("JS:t " if reason else "JS:twice ")
    assert reason in bench.warnings["unused-source-map"] if reason else not bench.warnings


def test_a_damaged_log_costs_no_sample_its_name(bench):
    sound = START + total_at(ARENA)
    for seed in range(40):
        pick = random.Random(seed)
        cut = pick.randrange(len(sound))
        noise = pick.choice(["", ",", "\n", "-", "\\", "I0", "C", "F", "9" * 9, "9" * 5000, "\0"])
        story = told(sound[:cut] + noise + sound[cut + pick.randrange(3) :], (0, 40, 70))
        assert bench.inject(story, methods=True).named_samples == 3
