"""`--frames source`, hot lines, thread pools and `--time`."""

import pytest

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from jitinject.profile.pools import pools_of
from tests.commands.test_flamegraph import (
    MS,
    drawn,
    folded,
    has_perf,  # noqa: F401
    refusal,
    report,
)
from tests.harness.builders.recording import CONTEXT_KERNEL, CONTEXT_USER
from tests.harness.builders.shop import LIBRARY, MILLISECOND, Shop, shop
from tests.harness.builders.story import PID

NATIVES = ["_start", "memcpy", "v8::internal::Heap::CollectGarbage", "v8::internal::Compiler::Run"]
KERNEL = 0xFFFF_FFFF_8100_0000
MAIN, PARSE = "JS:main /app.js:1:1", "JS:parse /app.js:9:1"


def node_story(folder):
    """100 samples. The stacks begin with native code, a builtin and Node's own start-up."""
    story = Shop()
    functions = [Function(name.encode(), 8, bytes(8), 8 * n) for n, name in enumerate(NATIVES)]
    (library := folder / "libnode.so").write_bytes(build(functions, Target(Machine.X86_64)))
    story.addresses([])
    story.map(LIBRARY, 0x1000, str(library), pgoff=TEXT_OFFSET)
    start, memcpy, collect, compile = (LIBRARY + 8 * n + 4 for n in range(4))
    loader = [["Builtin:JSEntry"], ["JS:load node:internal/modules/cjs/loader:1:1"]]
    in_loader = [*story.addresses(loader), start]
    in_main = [*story.addresses([[MAIN, 3]]), *in_loader]
    in_parse = [*story.addresses([["Builtin:ArrayMap"], [PARSE, 12]]), *in_main]
    for samples, chain in (
        (30, in_parse),
        (20, [memcpy, *in_parse]),
        (15, [collect, *in_main]),
        (10, [CONTEXT_KERNEL, KERNEL, CONTEXT_USER, memcpy, *in_main]),
        (12, [compile, start]),
        (8, [memcpy, collect, start]),
        (5, in_loader),
    ):
        chain = chain if chain[0] == CONTEXT_KERNEL else [CONTEXT_USER, *chain]
        for _ in range(samples):
            story.sample(chain[1], chain=chain, period=MILLISECOND)
    return story


@pytest.mark.slow
@pytest.mark.parametrize("rewritten", [None, {}, {"methods": True}])
def test_all_other_time_goes_to_the_nearest_source_frame(bench, rewritten):
    bench.inject(node_story(bench.folder), **rewritten or {})
    recording = bench.input if rewritten is None else bench.output
    assert folded(bench, "-i", recording, "--frames", "source") == [
        f"shop;{MAIN} 25{MS}",
        f"shop;{MAIN};{PARSE} 50{MS}",
        f"shop;[JIT compilation] 12{MS}",
        f"shop;[garbage collection] 8{MS}",
        f"shop;[runtime and start-up] 5{MS}",
    ]


@pytest.mark.slow
def test_people_get_source_frames_and_programs_get_all(bench):
    bench.write(node_story(bench.folder))
    *_, first, lines, _, _, outside, _ = drawn(bench).stderr.decode().splitlines()
    assert "own code: 12.0% [JIT compilation], 8.0% [garbage collection], 5.0%" in outside
    assert (
        first.split(maxsplit=2) == ["50.0%", "50.0%", "parse  /app.js:9:1"] and ":12 50.0%" in lines
    )
    hottest = [(one["name"], one["self_share"]) for one in report(bench)["methods"][:2]]
    assert hottest == [(PARSE, 0.3), ("memcpy", 0.28)]
    assert any("Builtin:ArrayMap" in line for line in folded(bench))
    assert b"28.0%  memcpy" not in drawn(bench, "--frames", "source").stderr
    assert b"%  memcpy" in drawn(bench, "--frames", "all").stderr
    assert report(bench, "--frames", "source")["methods"][1]["total_share"] == 0.75


@pytest.mark.slow
def test_hot_lines_are_summed_across_their_callers(bench):
    bench.write(shop())
    assert report(bench)["lines"][:2] == [
        {"file": "src/tax.js", "line": 4, "self_share": 0.4, "text": None},
        {"file": "src/log.js", "line": 2, "self_share": 0.2, "text": None},
    ]


@pytest.mark.slow
def test_a_range_of_time_is_exact(bench):
    story = Shop()
    story.addresses([["early"], ["late"]])
    bench.write(story.run("early", 100).run("late", 50))  # a sample each millisecond
    assert folded(bench, "--time", ",0.1") == [f"shop;early 100{MS}"]
    assert folded(bench, "--time", "0.099,0.102s") == [f"shop;early 1{MS}", f"shop;late 2{MS}"]
    assert report(bench, "--time", ".14,")["samples"] == 10
    assert "no samples from 3 s on. It lasts 0.149 s" in refusal(bench, "--time", "3,")


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "5", "3,1", "2,2", "-1,2", "a,b", "1,2,3", "nan,", "1e99,"])
def test_a_bad_range_gets_one_line(bench, text):
    done = bench.command("flamegraph", f"--time={text}")
    (line,) = done.stderr.decode().splitlines()
    assert done.returncode == 2 and "--time" in line


@pytest.mark.slow
def test_the_programs_that_start_the_command_are_no_processes_of_their_own(bench):
    story = Shop()
    for name in ("perf-exec", "env"):
        story.exec(PID, name)
        story.sample(LIBRARY, period=MILLISECOND)
    bench.write(story.run("main", 1))
    assert folded(bench) == [f"shop;[unknown] 2{MS}", f"shop;main 1{MS}"]


@pytest.mark.parametrize(
    ("names", "pools"),
    [
        ("exec-1 exec-2 exec-200 main", "exec-* exec-* exec-* main"),
        (
            "pool-1-thread-1 pool-2-thread-1 pool-2-thread-2",
            "pool-1-thread-1" + " pool-2-thread-*" * 2,
        ),
        ("http-nio-8080-e http-nio-8080-e", "http-nio-8080-e* http-nio-8080-e*"),
        ("http-ni..exec-1 http-ni..xec-10 http-ni..ec-100", " http-ni..exec-*" * 3),
        ("GC#0 GC#1 python3 42", "GC#* GC#* python3 42"),
    ],
)
def test_threads_form_pools(names, pools):
    assert pools_of(names.split()) == pools.split()
