"""Source maps, written plainly here. tests/live/test_source_maps.py has those of real compilers."""

import base64
import json
import os
import random
import string
import tracemalloc

import pytest

from jitinject.runtimes import origins
from jitinject.runtimes.v8 import source_map
from jitinject.runtimes.v8.script_origins import ScriptOrigins
from jitinject.runtimes.v8.source_map import SourceMap
from jitinject.support.errors import Unavailable
from jitinject.support.store.files import FileLayer

DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
RECORDED = 4e9


def vlq(number):
    rest, text = 2 * abs(number) + (number < 0), ""
    while rest >= 32:
        rest, text = rest // 32, text + DIGITS[32 + rest % 32]
    return text + DIGITS[rest]


def a_map(lines, sources=("../src/app.ts",), names=(), **more):
    """Each line is a list of segments: a column, then source, line and column, then a name."""
    last, encoded = [0] * 5, []
    for segments in lines:
        last[0], texts = 0, []
        for segment in segments:
            texts.append("".join(vlq(new - last[field]) for field, new in enumerate(segment)))
            last[: len(segment)] = segment
        encoded.append(",".join(texts))
    return {"version": 3, "sources": sources, "names": names, "mappings": ";".join(encoded), **more}


@pytest.mark.parametrize("step", [40, source_map.STEP])
@pytest.mark.parametrize("seed", range(10))
def test_each_place_has_the_origin_of_the_last_segment_on_its_line(monkeypatch, seed, step):
    monkeypatch.setattr(source_map, "STEP", step)
    pick = random.Random(seed).randrange
    lines = [
        [
            (column, pick(3), pick(10**9), pick(99), pick(3))[: (1, 4, 5)[pick(3)]]
            for column in {pick(40) for _ in range(pick(3) * pick(9))}
        ]
        for _ in range(20)
    ]
    parsed = SourceMap(json.dumps(a_map(lines, list("abc"), list("xyz"))).encode())
    for line, segments in enumerate([*lines, []]):
        for column in range(41):
            start, *rest = max((one for one in segments if one[0] <= column), default=[0])
            name = "xyz"[rest[3]] if rest[3:] else None
            right = ("abc"[rest[0]], *rest[1:3], name, start == column) if rest else None
            assert parsed.origin(line, column) == right


def test_sections_have_their_own_offsets_sources_and_names():
    lines = [[(1, 0, 5, 6, 0)], [(1, 0, 7, 8)]]
    sections = [
        {"offset": {"line": 0, "column": 0}, "map": a_map(lines, ["a"], ["x"])},
        {"offset": {"line": 1, "column": 9}, "map": a_map(lines, ["b"], ["y"], sourceRoot="/r/")},
    ]
    parsed = SourceMap(json.dumps({"version": 3, "sections": sections}).encode())
    assert [parsed.origin(*place)[:4] for place in [(0, 1), (1, 8), (1, 10), (2, 1)]] == [
        ("a", 5, 6, "x"),
        ("a", 7, 8, None),
        ("/r/b", 5, 6, "y"),
        ("/r/b", 7, 8, None),
    ]


def test_a_section_takes_nothing_from_the_one_before():
    first = {"offset": {"line": 0, "column": 0}, "map": a_map([[(0, 0, 1, 1)]])}
    second = {"offset": {"line": 0, "column": 9}, "map": a_map([[(5, 0, 2, 2)]])}
    parsed = SourceMap(json.dumps({"sections": [first, second]}).encode())
    assert [bool(parsed.origin(0, column)) for column in (8, 9, 13, 14)] == [1, 0, 0, 1]
    second["map"] = a_map([[(5, -1, 2, 2)]])
    with pytest.raises(Unavailable):
        SourceMap(json.dumps({"sections": [first, second]}).encode())


def test_a_number_may_be_padded_with_zeros_and_a_name_may_be_null():
    padded = a_map([], names=[None]) | {"mappings": f"i{'g' * 2000}AA{'g' * 9}A+/////DA"}
    assert SourceMap(json.dumps(padded).encode()).origin(0, 1)[1:] == (0, 2**31 - 1, None, True)


DAMAGED = [
    *(b"", b"<html>", b"[]", b"{}", b"null", b"\xff", b"[" * 100_000, b'{"sections": [{}]}'),
    *(
        json.dumps(a_map([]) | {"mappings": mappings}).encode()
        for mappings in (7, "A!", "AA", "AAAg", "ACAA", "AFAA", "AAAAA", "ggggggggC", "A" * 2**21)
    ),
    *(json.dumps(a_map([]) | {"sources": sources}).encode() for sources in (None, [1], [[]])),
    *(  # a line, a column, a generated column and a source below 0; a column past 31 bits
        json.dumps(a_map([]) | {"mappings": mappings}).encode()
        for mappings in ("AADA", "AAAD", "DAAA", "ADAA", "AABA", "ggggggEAAA")
    ),
    json.dumps(a_map([]) | {"sources": "abc"}).encode(),
    json.dumps(a_map([]) | {"sourceRoot": 7}).encode(),
    json.dumps({"sections": [{"offset": {"line": -1, "column": 0}, "map": a_map([])}]}).encode(),
    json.dumps({"sections": [{"offset": {"line": "1", "column": 0}, "map": a_map([])}]}).encode(),
    json.dumps({"sections": [{"offset": {"line": 0, "column": "x"}, "map": a_map([])}]}).encode(),
    json.dumps({"sections": [{"offset": {"line": 2**80, "column": 0}, "map": a_map([])}]}).encode(),
]


@pytest.mark.parametrize("text", DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_map_is_refused(text):
    with pytest.raises(Unavailable):
        SourceMap(text)


class Project:
    """A script in `dist` with a function `t`, which was `twice` on line 8 of `src/app.ts`."""

    CODE = "var t=e=>2*e;\n"
    MAP = json.dumps(a_map([[(4, 0, 7, 6, 0), (6, 0, 7, 14, 1)]], names=["twice", "x"])).encode()

    def __init__(self, folder):
        self.script, self.map = folder / "dist/app.js", folder / "dist/app.js.map"
        self.script.parent.mkdir()
        self.point_to("app.js.map")
        self.map.write_bytes(self.MAP)
        self.generated = f"JS:t {self.script}:1:7"
        self.original = f"JS:twice {folder}/src/app.ts:8:15"

    def point_to(self, url, code=CODE):
        self.script.write_text(f"{code}//# sourceMappingURL={url}\n")

    def traced(self, name=None):
        """The name that the function gets, and the warnings."""
        notices, name = [], (name or self.generated).encode()
        found = ScriptOrigins(origins.reader(FileLayer(), None), RECORDED, notices.append)
        found.position(bytes(self.script), 1, 7)
        return found.method(name).decode(), [one.details[0] for one in notices]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my app").mkdir()
    return Project(tmp_path / "my app")


@pytest.mark.parametrize(
    "url",
    [
        "app.js.map",
        "../dist/app%2Ejs.map?v=2",
        "data:application/json;charset=utf-8;base64," + base64.b64encode(Project.MAP).decode(),
    ],
    ids=["file", "escaped", "inline"],
)
def test_a_function_gets_its_own_name_and_not_its_parameters(project, url):
    project.point_to(url)
    assert project.traced() == (project.original, [])
    assert project.traced(f"JS:t {project.script.as_uri()}:1:7") == (project.original, [])


@pytest.mark.parametrize("front", [b"\xef\xbb\xbf", b")]}'\n"])
def test_a_map_may_begin_with_a_mark(project, front):
    project.map.write_bytes(front + Project.MAP)
    assert project.traced() == (project.original, [])


def test_columns_count_utf_16_and_lines_end_in_any_way(project):
    project.point_to("app.js.map", "\r\n'\U0001f600é';var t=e=>2*e;\r\n")
    segments = [(10, 0, 7, 6, 0), (12, 0, 7, 14, 1)]
    project.map.write_text(json.dumps(a_map([[], segments], names=["twice", "x"])))
    assert project.traced(f"JS:t {project.script}:2:13") == (project.original, [])


def test_a_name_that_is_not_in_the_script_stays(project):
    assert project.traced(f"JS:GET /x {project.script}:1:7")[0] == project.original.replace(
        "twice", "GET /x"
    )


def test_a_map_cannot_split_a_name(project):
    project.map.write_bytes(Project.MAP.replace(b"twice", rb"a\n\u0000\ud800"))
    assert project.traced()[0] == project.original.replace("twice", r"a\n\x00?")


@pytest.mark.parametrize(
    "code", [Project.CODE, Project.CODE + "f(`\n//# sourceMappingURL=app.js.map\n`);\n", None]
)
def test_a_script_without_a_map_is_no_cause_for_a_warning(project, code):
    project.script.unlink()
    if code:
        project.script.write_text(code)
    assert project.traced() == (project.generated, [])


@pytest.mark.parametrize(
    ("root", "source", "path"),
    [
        ("/", "srv/a.ts", "/srv/a.ts"),
        ("/", "/srv/a.ts", "/srv/a.ts"),
        ("/srv", "/a.ts", "/srv/a.ts"),
        ("/srv/", "lib/../a%20b.ts", "/srv/a b.ts"),
        ("", "/a.ts", "/a.ts"),
        ("/srv", "lib\\a.ts", "/srv/lib/a.ts"),
        ("file:///srv", "a.ts", "/srv/a.ts"),
        ("/srv", "webpack://app/a.ts", "webpack://app/a.ts"),
        (None, "//host/a.ts", "file://host/a.ts"),
    ],
)
def test_the_root_goes_before_each_source(project, root, source, path):
    project.map.write_text(json.dumps(a_map([[(0, 0, 0, 0)]], [source], sourceRoot=root)))
    assert project.traced() == (f"JS:t {path}:1:1", [])


@pytest.mark.parametrize(
    "comment",
    [
        "//@\tsourceMappingURL=app.js.map",
        "//#  sourceMappingURL=app.js.map \r// the end",
        "/*# sourceMappingURL=app.js.map*/ /* a * licence */\n\n",
        "//# sourceMappingURL=other.map\n//#sourceMappingURL=app.js.map\n//# debugId=1",
        "//# sourceMappingURL=DATA:;BASE64,"
        + base64.b64encode(Project.MAP + b"  ").decode().replace("A", "%41"),
    ],
    ids=range(5),
)
def test_the_comment_may_be_spelled_in_any_way_of_the_standard(project, comment):
    project.script.write_text(Project.CODE + comment)
    assert project.traced() == (project.original, [])


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("long", ["sourceRoot", "sources", "names"])
def test_a_long_text_in_a_map_is_not_copied_for_each_source_or_function(project, long):
    text = "x" * 200_000
    whole = json.loads(Project.MAP) | {long: text if long == "sourceRoot" else [text] * 2}
    project.map.write_text(json.dumps(whole | {"sources": whole["sources"] + ["a"] * 500}))
    found = ScriptOrigins(origins.reader(FileLayer(), None), RECORDED, print)
    name = project.generated.encode()
    assert peak_of(lambda: [found.method(name) for _ in range(500)]) < 5e6


def test_a_script_and_its_map_are_kept_once_however_many_paths_lead_there(project):
    project.point_to("app.js.map", Project.CODE + " " * 200_000)
    project.map.write_text(json.dumps(json.loads(Project.MAP) | {"names": ["n" * 99] * 2000}))
    found = ScriptOrigins(origins.reader(FileLayer(), None), RECORDED, print)
    paths = [f"{project.script.parent}{'/' * count}app.js".encode() for count in range(1, 200)]
    assert peak_of(lambda: list(map(found.traces, paths))) < 5e6
    assert all(map(found.traces, paths))


def test_a_name_that_looks_like_many_paths_is_not_copied_for_each():
    found = ScriptOrigins(origins.reader(FileLayer(), None), RECORDED, print)
    assert peak_of(lambda: found.method(b"JS:f" + b" /" * 2000 + b":1:1")) < 5e5


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda p: p.map.unlink(), "app.js.map: no such file"),
        (lambda p: p.map.write_bytes(p.MAP[:-9]), "app.js.map: it is not JSON"),
        (lambda p: os.truncate(p.map, 1 << 40), "app.js.map: it is larger than 128 MiB"),
        (lambda p: os.truncate(p.script, 1 << 40), "the script: it is larger than 128 MiB"),
        (lambda p: os.utime(p.map, (0, RECORDED + 1)), "app.js.map: it is newer"),
        (lambda p: os.utime(p.script, (0, RECORDED + 1)), "the script: it is newer"),
        (lambda p: make_fifo(p.map), "app.js.map: it is a FIFO"),
        (lambda p: p.point_to("https://example.invalid/a.map"), "nothing is downloaded"),
        (lambda p: p.point_to("data:;base64,A"), "in the script: it is not base64"),
        (lambda p: p.point_to("a%00"), "that is no path"),
    ],
)
def test_a_map_that_cannot_be_used_costs_one_warning_and_no_name(project, spoil, reason):
    spoil(project)
    name, (warning,) = project.traced()
    assert name == project.generated
    assert reason in warning
