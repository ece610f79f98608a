"""Each runtime's rule for a method's name. tests/live/test_stable_names.py tries real runs."""

from pathlib import Path

import demangle
import pytest

from fixtures import workloads
from jitinject import runtimes
from jitinject.commands.flamegraph import flamegraph
from jitinject.formats.jitdump.code import Tier
from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.perfmap import PerfMap
from jitinject.runtimes import RUNTIMES
from jitinject.runtimes.mangled import demangled
from jitinject.support.source import Source
from tests.harness.bench import Bench
from tests.harness.builders.story import ARENA, Story
from tests.harness.judges import PERFS

RECORDINGS = Path(workloads.__file__).with_name("recordings")

SPELLINGS = {
    "JVM": {
        "Main$$Lambda.run": [
            "Main$$Lambda$2.455659002.run",
            "Main$$Lambda$10.0x00007fc6f4001800.run",
            "Main$$Lambda.0x0000000040041c00.run",
            "LMain$$Lambda$2/455659002;::run",
        ],
        "a.Main$$Lambda.test(int, a.Main$1[][])": [
            "La/Main$$Lambda$2/455659002;test(I[[La/Main$1;)Z",
            "La/Main$$Lambda.0x0000000040041c00;test(I[[La/Main$1;)Z",
            "boolean a.Main$$Lambda$10/0x00007fc6f4001800.test(int, a.Main$1[][])",
        ],
        "Main.add(int)": ["LMain;add(I)I", "int Main.add(int)"],
        "Main.add(long[], boolean)": ["LMain;add([JZ)V", "void Main.add(long[], boolean)"],
        "List.<init>()": ["LList;<init>()V", "void List.<init>()"],
        "Main.lambda$run$0": [],
        "Main.lambda$run$1": [],
        "Main$1.run": [],
        "MainKt.adds two numbers()": ["void MainKt.adds two numbers()"],
        "java.lang.invoke.LambdaForm$MH.invoke": ["java.lang.invoke.LambdaForm$MH.0x0400.invoke"],
        "jdk.proxy.$Proxy.get": ["jdk.proxy2.$Proxy17.get"],
        "sun.reflect.GeneratedMethodAccessor.invoke": [
            "sun.reflect.GeneratedMethodAccessor2.invoke"
        ],
        "Shop$$EnhancerBySpringCGLIB.buy": ["Shop$$EnhancerBySpringCGLIB$$9f3c01aa.buy"],
        "I2C/C2I adapters": [
            "I2C/C2I adapters(0xbbbabe)",
            "I2C/C2I adapters(0x)@0x00007f7fb50465a0",
        ],
        "StubRoutines (1)": [],
    },
    "Node": {
        "JS:f /a.js:2:14": [
            *(f"JS:{mark}f /a.js:2:14" for mark in ("~", "^", "+", "*", "+'", "*'", "o*", "o+'")),
            "LazyCompile:*f /a.js:2:14",
            "InterpretedFunction:f /a.js:2:14",
        ],
        "JS: /a.js:1:1": ["Script:~ /a.js:1:1", "Eval:~ /a.js:1:1", "JS:* /a.js:1:1"],
        "JS: /a.js:1:9": ["JS:^ /a.js:1:9"],
        "JS:open /a.js:1:9": ["JS:~open /a.js:1:9"],
        "JS:fib-3": ["JS:fib-3-liftoff", "JS:fib-3-turbofan"],
        "JS:demo::parse-0": ["JS:_ZN4demo5parse17h0123456789abcdefE-0-liftoff"],
        "JS:demo::parse-1": ["JS:_RNvCs1234_4demo5parse-1-turbofan"],
        "JS:a::f(int)-2": ["JS:_ZN1a1fEi-2-turbofan"],
        "JS:_Reader-3": ["JS:_Reader-3-liftoff"],
        "RegExp:^a*;": [],
        r"RegExp:&LT\x3b(a|b)": ["RegExp:&LT;(a|b)"],
        "Builtin:ArrayMap": [],
    },
    ".NET": {
        "int32[] [a] A::F(int32[])": [
            f"int32[] [a] A::F(int32[])[{tier}]"
            for tier in ("PreJIT", "QuickJitted", "OptimizedTier1OSR", "Tier1Instrumented")
        ],
        "stub Allocate<FixupPrecode>": ["stub<12> Allocate<FixupPrecode>"],
    },
    "PHP": {
        "JIT$A::f": ["TRACE-1$A::f$4", "TRACE-20$A::f$7"],
        "JIT${closure}$13": ["TRACE-7${closure}$13"],
        "JIT${closure}$14": ["TRACE-6${closure}$14"],
        "JIT$class@anonymous": ["TRACE-8$class@anonymous"],
        "jit$$trace_exit": ["jit$$trace_exit_32"],
    },
    "Bun": {
        "JSC: spin#BCFUJO": [f"JSC-{tier}: spin#BCFUJO" for tier in ("Baseline", "DFG", "FTL")],
        "JSC: #EX3gkM": ["JSC-DFG: #EX3gkM"],
        "JSC-Thunk: sqrt": [],
    },
    "Ruby": {"[JIT] block (2 levels) in <main>@a.rb:5": []},
    "Mono": {"List`1<int>:Add (int)": []},
    "QEMU": {"spin": ["spin+0x1c"], "guest-0x400088": []},
    "Erlang": {"hot:fib/1": ["hot:fib/1-CodeInfoPrologue"], "hot:fib/2": []},
    "Julia": {"julia::f_2": ["julia_f_2_26", "japi1_f_2_3"], "jfptr::f": ["jfptr_f_27"]},
}


@pytest.mark.parametrize("runtime", SPELLINGS)
def test_all_spellings_of_a_method_get_one_name(runtime):
    (rule,) = (one.stable_name for one in runtimes.RUNTIMES if one.name == runtime)
    for stable, others in SPELLINGS[runtime].items():
        assert {rule(name.encode()).decode() for name in (stable, *others)} == {stable}


@pytest.mark.parametrize("perf", PERFS)
def test_perf_demangles_no_stable_name(tmp_path, perf):
    story = Story()
    story.start()
    for at, name in enumerate(name for spellings in SPELLINGS.values() for name in spellings):
        story.load(name, ARENA + 0x100 * at)
        story.sample(ARENA + 0x100 * at, name)
    assert Bench(tmp_path).names(story, perf) == story.expected


@pytest.mark.parametrize(
    ("runtime", "tier", "names"),
    [
        ("Node", Tier.INTERPRETED, ["JS:~f /a.js:1:1", "Eval:~ /a.js:1:1"]),
        ("Node", Tier.BASELINE, ["JS:^f /a.js:1:1", "JS:fib-3-liftoff"]),
        ("Node", Tier.OPTIMIZED, ["JS:*f :1:1", "JS:+'f :1:1", "JS:o*f :1:1", "JS:f-3-turbofan"]),
        ("Node", Tier.UNKNOWN, ["Builtin:ArrayMap", "RegExp:^a*"]),
        (".NET", Tier.BASELINE, ["A::F()[QuickJitted]", "A::F()[InstrumentedTier]"]),
        (".NET", Tier.OPTIMIZED, ["A::F()[OptimizedTier1OSR]", "A::F()[Optimized]"]),
        ("Bun", Tier.BASELINE, ["JSC-Baseline: f#BCFUJO"]),
        ("Bun", Tier.OPTIMIZED, ["JSC-DFG: f#BCFUJO", "JSC-FTL: f#BCFUJO"]),
    ],
)
def test_a_name_tells_its_tier(runtime, tier, names):
    (writer,) = [one for one in RUNTIMES if one.name == runtime]
    assert {writer.tier_of(name.encode()) for name in names} == {tier}


def test_a_mangled_name_is_shown_without_parameters_as_perf_shows_it():
    assert demangled(b"_Z3maxIiET_S0_S0_") == b"max<int>"
    assert demangled(b"_ZThn8_N1A1fEv") == b"non-virtual thunk to A::f()"
    assert demangled(too_deep := b"_Z1f" + b"P" * 4000 + b"i") == too_deep


@pytest.mark.slow
@pytest.mark.parametrize("layout", [None, {}, {"methods": True}], ids=["raw", "default", "methods"])
@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("_ZN4demo5parse17h0123456789abcdefE", "demo::parse"),
        ("JS:_ZN1a1fEi-2-turbofan", "JS:a::f(int)-2"),
    ],
)
def test_a_profile_has_no_mangled_name(tmp_path, layout, written, shown):
    story = Story()
    story.start()
    story.load(written, ARENA)
    story.sample(ARENA)
    bench = Bench(tmp_path)
    bench.write(story)
    if layout is not None:
        bench.inject(**layout)
    recording = bench.input if layout is None else bench.output
    drawn = flamegraph([str(recording)], str(tmp_path / "stacks.folded")).drawn
    assert [method.name for method in drawn.methods] == [shown]


def writer_of(path):
    with open(path, "rb") as file:
        source = Source(path.name, file.fileno(), path.stat().st_size)
        return runtimes.writer_of(PerfMap(source) if path.suffix == ".map" else Dump(source))


@pytest.mark.parametrize(
    "path",
    sorted([*RECORDINGS.glob("*/*.dump"), *RECORDINGS.glob("*/*.map")]),
    ids=lambda path: f"{path.parent.name}{path.suffix}",
)
def test_a_file_tells_its_writer(path):
    name = writer_of(path).name
    assert name.lower().replace(".", "dot") == path.parent.name.replace("javac", "jvm")


@pytest.mark.parametrize(
    ("names", "writer"),
    [
        (["int shop.Cart.sum()"] * 100 + ["int java.util.HashMap.size()"] * 10, "JVM"),
        (["RegExp:at java.lang.", "JS:~f /a.js:1:1", "JS:~g /a.js:2:1"], "Node"),
        (["something"], None),
        ([], None),
    ],
)
def test_the_writer_is_the_one_that_knows_most_names(tmp_path, names, writer):
    path = tmp_path / "perf-1.map"
    path.write_text("".join(f"{at + 1:x}0 10 {name}\n" for at, name in enumerate(names)))
    found = writer_of(path)
    assert (found and found.name) == writer


@pytest.mark.parametrize(
    "name",
    ["_ZN4Node4hashEv", "_ZNK1a2v23getERKS_", "_ZN1aC2Ev", "_ZN1a1fIiEEvv", "_ZN1a3getB5cxx11Ev"],
)
def test_the_quick_way_to_demangle_agrees_with_the_library(name):
    assert demangled(name.encode()).decode() == demangle.signature(name).qualified_name
