"""Which functions `--diff` takes for the same. tests/live/test_edits.py makes real edits."""

import random

import numpy as np
import pytest

from jitinject.outputs.folded import folded
from jitinject.profile.groups import groups_of
from jitinject.profile.profile import Profile
from jitinject.profile.study import Study
from jitinject.samples.table import SampleTable
from jitinject.samples.threads import Thread
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.arrays.tree import Outline
from jitinject.symbols.frames import FRAME, Code, FrameTable, Method

HOT = 100
COLD = 1


def run(stacks):
    """Takes the samples of stacks like "main;L.price=7", where 7 is a line of L.java."""
    stacks = {"idle": 2000 - sum(stacks.values()) % 2000, **stacks}
    frames = Numbering()
    methods = Numbering()
    labels = frames.of(frame for stack in stacks for frame in stack.split(";"))
    rows = [
        (methods[name], Code.JIT, 0, int(line or 0), 0)
        for name, _, line in (frame.partition("=") for frame in frames)
    ]
    depths = np.array([stack.count(";") + 1 for stack in stacks])
    outline, leaves = Outline.of_paths(labels, depths)
    tree, numbers = outline.merged()
    nodes = np.repeat(numbers[leaves], list(stacks.values()))
    zeros = np.zeros(len(nodes), np.int64)
    return Profile(
        metadata=None,
        setting=None,
        frames=FrameTable(np.array(rows, FRAME), list(map(Method, methods)), ["L.java"]),
        tree=tree,
        samples=SampleTable(zeros, zeros, zeros, zeros + 1, nodes, zeros),
        threads=[Thread(1, "shop", 1, "shop")],
        events=["cycles"],
    )


def paired(base, now):
    """For each name of the base: the input's name, None, or a set if the group is ambiguous."""
    runs = run(now), run(base)
    groups = groups_of(runs[:1], runs[1:])
    members = {}
    for method, group in zip(runs[0].frames.methods, groups.of_methods[0], strict=False):
        members.setdefault(group, set()).add(method.name)
    found = {}
    for method, group in zip(runs[1].frames.methods, groups.of_methods[1], strict=False):
        names = members.get(group, {None})
        (found[method.name],) = [names] if groups.ambiguous[group] else names
    return found


def under_main(*names):
    return {f"main;{name}": HOT for name in names}


def counterparts(base, now):
    """Takes the names of hot functions, and returns what became of those of the base."""
    found = paired(under_main(*base), under_main(*now))
    return [found[name.partition("=")[0]] for name in base]


COUNTED = {
    "Java": "a.L.lambda$main${}",
    "Java, serializable": "a.L.lambda$main$9f3c01aa${}",
    "Java, anonymous class": "a.L${}.run",
    "Java, by perf's agent": "a.L.lambda$main${}(int)",
    "Kotlin": "KKt.main$lambda${}",
    "Kotlin, nested": "KKt.main$lambda${}$0",
    "Kotlin 1.5": "KKt.main$lambda-{}",
    "Kotlin, suspending": "KKt$main${}$1.invokeSuspend",
    "Kotlin, inlined": "KKt$main$$inlined$sortedBy${}.compare",
    "Scala 2": "S$.$anonfun$main${}",
    "Scala 3": "S$.main$$anonfun${}",
    "Scala, local": "S$.loop${}",
    "Scala, anonymous class": "S$$anon${}.applyOrElse(int, scala.Function1)",
    "Groovy": "G$_go_closure{}.doCall(java.lang.Object)",
    "Groovy, nested": "G$_go_closure{0}$_closure1{0}.doCall",
    "Groovy, static": "G$_st_lambda{}.doCall",
    "Clojure": "c$go$fn__13{}.invoke",
    "Clojure, for": "c$go$iter__1{0}5__1{0}9$fn__2{0}0.invoke",
    "Clojure, evaluated": "user$eval1{0}$fn__2{0}.invoke",
    "C#": "instance int32 [a] A+<>c::<Main>b__0_{}(int32)",
    "C#, capturing": "instance int32 [a] A+<>c__DisplayClass{}_0::<Main>b__0(int32)",
    "C#, asynchronous": "instance void [a] A+<Run>d__{}::MoveNext()",
    "C#, local": "int32 [a] A::<Main>g__Add|{}_0(int32)",
    "Mono": "A:<Main>m__{} (int)",
    "Erlang": "hot:'-main/0-fun-{}-'/1",
    "Erlang, comprehension": "hot:'-main/0-lc$^{0}/1-{0}-'/1",
    "Julia": "julia::#g##{}",
    "PHP": "JIT${{closure}}$1{}",
    "PHP 8.4": "JIT${{closure:/srv/a.php:1{}}}",
    "Ruby": "[JIT] block in main@/srv/a.rb:1{}",
    "Node": "JS: /srv/a.js:1{}:9",
    "Node, namesakes": "JS:run /srv/a.js:1{}:9",
    "Node, wasm": "JS:wasm-function[{0}]-{0}",
    "wasmtime": "wasm[0]::function[{}]",
    "C++": "main::{{lambda(int)#{}}}::operator()",
    "Go": "main.run.func{}",
}


@pytest.mark.parametrize("spelling", COUNTED.values(), ids=COUNTED)
def test_an_unused_closure_above_two_others_changes_nothing(spelling):
    first, second, third = map(spelling.format, (1, 2, 3))
    assert counterparts([first, second], [second, third]) == [second, third]
    assert counterparts([first, second], [first, second]) == [first, second]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("JS:f /old/a.js:2:14", "JS:f /new/a.js:3:14"),
        ("JS: /old/a.js:1:1", "JS: /srv/my app/a.js:1:1"),
        ("JS:GET /users file:///old/a.mjs:2:14", "JS:GET /users file:///new/a.mjs:9:14"),
        ("JS:f /srv/main.3f2a1b.js:2:14", "JS:f /srv/main.77c0de.js:2:14"),
        ("JS:t /srv/a.min.js:1:900", "JS:e /srv/a.min.js:1:950"),
        ("JS:checksum-0", "JS:checksum-1"),
        ("wasm[0]::function[3]::fib", "wasm[0]::function[4]::fib"),
        ("JSC: spin#BCFUJO", "JSC: spin#EX3gkM"),
        ("py::Cart.sum:/old/shop/cart.py", "py::Cart.sum:/new/shop/cart.py"),
        ("py::<module>:/tmp/before.py", "py::<module>:/tmp/after.py"),
        ("[JIT] Cart#sum@/old/a.rb:5", "[JIT] Cart#sum@/new/a.rb:8"),
        ("JIT$/old/a.php", "JIT$/new/a.php"),
        ("L.price", "L.price(int)"),
        ("parse.llvm.123", "parse.llvm.456"),
    ],
)
def test_a_function_stays_the_same(old, new):
    assert counterparts([old], [new]) == [new]
    assert counterparts([new], [old]) == [old]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("JS:f /a.js:2:14", "JS:g /a.js:2:14"),
        ("JS:f /srv/a/index.js:2:14", "JS:g /srv/b/index.js:2:14"),
        ("hot:fib/1", "hot:fib/2"),
        ("L.step1", "L.step2"),
        ("L.lambda$read$0", "L.lambda$write$0"),
        ("RegExp:a|1", "RegExp:a|2"),
    ],
)
def test_two_functions_stay_two(old, new):
    assert counterparts([old], [new]) == [None]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("L.add(int)", "L.add(long)"),
        ("L.lambda$main$0", "L.lambda$main$1"),
        ("JS: /a.js:5:9", "JS: /a.js:7:9"),
        ("JS:run /a.js:5:9", "JS:run /a.js:7:9"),
        ("JSC: get#BCFUJO", "JSC: get#EX3gkM"),
        ("py::<module>:/srv/a/__init__.py", "py::<module>:/srv/b/__init__.py"),
    ],
)
def test_a_function_with_one_sample_is_not_taken_for_one_that_had_none(old, new):
    around = under_main("JS:first /a.js:2:9", "JS:last /a.js:20:9")
    assert paired(around | {old: COLD}, around | {new: COLD})[old] is None


def test_cold_functions_move_with_their_neighbours_and_their_folder():
    def version(folder, shift):
        hot = [f"JS:f{line} {folder}/a.js:{line + shift}:9" for line in (2, 20)]
        cold = [f"JS: {folder}/a.js:{line + shift}:9" for line in (5, 6, 30)]
        return under_main(*hot) | dict.fromkeys([*cold, f"JS:g {folder}/lib/b.js:1:9"], COLD)

    old, new = version("/old", 0), version("/new", 1)
    found = paired(old, new)
    assert [found[one.removeprefix("main;")] for one in old] == [
        one.removeprefix("main;") for one in new
    ]


def test_files_of_one_name_keep_their_folders_apart():
    old, new = ([f"JS:f /{root}/{one}/index.js:2:9" for one in "ab"] for root in ("old", "new"))
    assert counterparts(old, new[::-1]) == new


def test_closures_that_changed_places_are_known_by_what_they_call():
    first, second = "L.lambda$main$0", "L.lambda$main$1"
    found = paired(
        under_main(f"{first};L.read", f"{second};L.write"),
        under_main(f"{first};L.write", f"{second};L.read"),
    )
    assert (found[first], found[second]) == (second, first)


def test_a_new_overload_is_told_from_the_old_one_by_its_caller():
    now = {"L.buy;L.price(int)": HOT, "L.sell;L.price(long)": HOT}
    assert paired({"L.buy;L.price": HOT}, now)["L.price"] == "L.price(int)"


@pytest.mark.parametrize(
    ("base", "now"),
    [
        (["L.lambda$main$0"], ["L.lambda$main$0", "L.lambda$main$1"]),
        (["L.price"], ["L.price(int)", "L.price(long)"]),
        (["L.price(int)"], ["L.price(long)"]),
        (["JSC: #BCFUJO"], ["JSC: #EX3gkM"]),
    ],
)
def test_candidates_that_nothing_tells_apart_are_one_group(base, now):
    assert counterparts(base, now) == [set(now)]


def test_a_library_whose_lines_are_the_same_has_not_been_renumbered():
    base = ["L$2.accept=17", "L.collect=60"]
    assert counterparts(base, ["L$3.accept=19", *base]) == ["L$2.accept", "L.collect"]


@pytest.mark.parametrize(
    ("lines", "counterpart"),
    [((7, 60), "L$1.run"), ((8, 60), "L$1.run"), ((8, 61), {"L$1.run"})],
    ids=["the same", "another branch", "moved"],
)
def test_a_cold_closure_is_in_doubt_only_if_its_file_was_edited(lines, counterpart):
    def version(first, last, closure):
        return under_main(f"L.first={first}", f"L.last={last}") | {f"L$1.run={closure}": COLD}

    assert paired(version(7, 60, 20), version(*lines, 21))["L$1.run"] == counterpart


def test_a_namesake_that_takes_over_in_an_unedited_file_is_not_paired():
    around = ["JS:first /a.js:2:9", "JS:last /a.js:20:9"]
    found = counterparts(["JS:run /a.js:5:9", *around], ["JS:run /a.js:9:9", *around])
    assert found == [{"JS:run /a.js:9:9"}, *around]


def test_any_number_of_runs_from_any_folders_get_one_numbering():
    def of_job(job):
        shift = job // 3
        names = f"JS:f /ci/{job}/a.js:{2 + shift}:9", f"JS: /ci/{job}/a.js:{7 + shift}:9"
        return run(under_main(*names))

    runs = list(map(of_job, range(5)))
    groups = groups_of(runs[:3], runs[3:])
    assert len({tuple(own) for own in groups.of_methods}) == 1 and not groups.ambiguous.any()


def test_folded_stacks_have_both_weights_of_a_function_on_one_line():
    base = {"L.lambda$a$0;L.gone": 100, "L.lambda$a$1;L.kept": 200, "L.lambda$b$2": 300}
    now = {"L.lambda$a$0;L.kept": 250, "L.lambda$b$1": 320, "L.lambda$b$2": 30}
    lines = b"".join(folded(Study([run(now)], [run(base)], "cycles"))).decode().splitlines()
    assert sorted(lines) == [
        "shop;L.lambda$a$0 [base];L.gone 100 0",
        "shop;L.lambda$a$0;L.kept 200 250",
        "shop;L.lambda$b$1 and 1 more 300 350",
        "shop;idle 1400 1400",
    ]


@pytest.mark.parametrize("seed", range(10))
def test_random_edits_never_pair_two_different_functions(seed):
    """Lines and unused functions are added to a script, of which each run samples a part."""
    dice = random.Random(seed)
    script = [
        (dice.choice(["", "", "run", f"f{number}"]), dice.randrange(9, 60), dice.choice([1, 1, 40]))
        for number in range(150)
    ]
    lengths = [dice.randrange(1, 9) for _ in script]
    added = {dice.randrange(len(script)): dice.randrange(1, 9) for _ in range(6)}

    def version(folder, added):
        names = {}
        line = 1
        for number, (name, column, samples) in enumerate(script):
            line += lengths[number] + added.get(number, 0)
            if samples > COLD or dice.random() < 0.5:
                names[f"JS:{name} {folder}/a.js:{line}:{column}"] = number
        return names, {f"main;{name}": script[number][2] for name, number in names.items()}

    (old, base), (new, now) = version("/old", {}), version("/new", added)
    found = paired(base, now)
    for name, number in old.items():
        if script[number][2] > COLD:
            assert isinstance(found[name], str)
        if isinstance(found[name], str):
            assert new[found[name]] == number
