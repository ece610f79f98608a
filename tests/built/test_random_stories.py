"""End to end: in any story, a plain viewer gives each hit the name that the plain rules give."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitinject.timeline.space import LATE_WINDOW
from tests.builders.story import ARENA, ARENA_SIZE, PID, Story
from tests.built.bench import Bench
from tests.built.viewer import stacks_in
from tests.judges import UNKNOWN

pytestmark = pytest.mark.slow

SLOT, SLOTS = 0x10, 8
CODE, VACANCY, FILE, ANONYMOUS, FORK = "code", "vacancy", "file", "anonymous", "fork"


class Fact(NamedTuple):
    time: int
    kind: str
    addresses: range
    name: str = UNKNOWN


def plain_name(facts, perf_map, address, time):
    here = [fact for fact in facts if address in fact.addresses]
    past = [fact for fact in here if fact.time <= time]
    for ignored, wanted in [({ANONYMOUS}, CODE), ({CODE, VACANCY}, FILE)]:
        last = [fact for fact in past if fact.kind not in ignored][-1:]
        if last and last[0].kind == wanted:
            return last[0].name
    coming = [fact for fact in here if fact.time > time and fact.kind in (CODE, VACANCY)]
    if coming and coming[0].kind == CODE and coming[0].time - time <= LATE_WINDOW:
        return coming[0].name
    return next((name for where, name in reversed(perf_map) if address in where), UNKNOWN)


class Teller:
    """Tells a story, and notes for each process the facts that bear on its addresses."""

    def __init__(self, library):
        self.story, self.library, self.hits = Story(), library, []
        self.story.start()
        self.facts, self.code, self.facts_at = {PID: []}, {PID: {}}, {}

    def note(self, pid, *fact):
        self.facts[pid].append(Fact(self.story.now, *fact))

    def load(self, pid, where):
        if pid not in self.story.dumps:
            self.story.announce(pid)
        name = f"code@{self.story.now // 1000}"
        self.story.load(name, where.start, len(where), pid)
        self.code[pid][name] = where
        self.note(pid, CODE, where, name)

    def move(self, pid, where):
        for name, old in list(self.code[pid].items())[-len(where) // SLOT :][:1]:
            files = [fact.addresses for fact in self.facts[pid] if fact.kind == FILE]
            if any({*file} & {*old} for file in files):
                return  # JITs move code within their arenas only
            self.story.move(name, where.start, pid)
            self.code[pid][name] = range(where.start, where.start + len(old))
            self.note(pid, VACANCY, old)
            self.note(pid, CODE, self.code[pid][name], name)

    def remap(self, pid, where):
        self.story.map(where.start, len(where), pid=pid)
        self.note(pid, ANONYMOUS, where)

    def map_file(self, pid, where):
        self.story.map(where.start, len(where), pid=pid, **self.library)
        self.note(pid, FILE, where, "native")

    def late_at_fork(self, facts):
        """The code that forebears reported just after a fork."""
        forks = [fact for fact in facts if fact.kind == FORK]
        return {
            fact.name
            for fork in forks
            for fact in self.facts_at[fork.time]
            if 0 < fact.time - fork.time <= LATE_WINDOW
        }

    def fork(self, pid, where):
        child = PID + len(self.facts)
        self.story.fork(child, pid)
        self.facts[child], self.code[child] = list(self.facts[pid]), {}
        self.facts_at[self.story.now] = self.facts[pid]
        self.note(child, FORK, range(0))

    def exec(self, pid, where):
        if pid not in self.story.dumps:
            self.story.exec(pid)
            self.story.map(ARENA, ARENA_SIZE, pid=pid)
            self.facts[pid] = []

    def wait(self, pid, where):
        self.story.tick(LATE_WINDOW * 2 // 3)

    def sample(self, pid, where):
        self.story.sample(where[0], pid=pid, callers=[where[-1]])
        self.hits.append((self.facts[pid], self.story.now, [where[0], where[-1]]))


places = st.builds(
    lambda slot, count: range(ARENA + SLOT * slot, ARENA + SLOT * (slot + count)),
    st.integers(0, SLOTS - 1),
    st.integers(1, 4),
)
ACTIONS = ["sample"] * 6 + ["load"] * 4 + ["move", "remap", "map_file", "wait"]


def steps(actions):
    step = st.tuples(st.sampled_from(actions), st.integers(0, 2), places)
    return st.lists(step, min_size=8, max_size=30)


def check(library, steps, entries, pack, all_code):
    teller = Teller(library)
    for action, who, where in steps:
        getattr(teller, action)(PID + who % len(teller.facts), where)
    perf_map = [(where, f"entry{number}") for number, where in enumerate(entries)]
    text = "".join(f"{where.start:x} {len(where):x} {name}\n" for where, name in perf_map)
    teller.story.beside[f"perf-{PID}.map"] = text.encode()
    expected = [
        [plain_name(facts, perf_map, address, time) for address in addresses]
        for facts, time, addresses in teller.hits
    ]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        report = bench.inject(teller.story, pack=pack, all_code=all_code)
        shown = stacks_in(bench.output)
    for stack, right, (facts, _, _) in zip(shown, expected, teller.hits, strict=True):
        # A viewer hands a late load down to a fork, for which the rules promise nothing.
        optional = teller.late_at_fork(facts)
        seen = [
            UNKNOWN if b == UNKNOWN and a in optional else a
            for a, b in zip(stack, right, strict=True)
        ]
        assert seen == right, (shown, expected)
    assert report.named_samples == sum(ip not in (UNKNOWN, "native") for ip, _ in expected)


enough = settings(max_examples=max(settings().max_examples, 150))


@enough
@given(steps([*ACTIONS, "fork", "exec"]), st.booleans())
def test_a_family_of_processes(library, pack, steps, all_code):
    check(library, steps, [], pack, all_code)


@enough
@given(steps([*ACTIONS, "fork"]), st.lists(places, min_size=1, max_size=3), st.booleans())
def test_dumps_with_a_perf_map(library, pack, steps, entries, all_code):
    check(library, steps, entries, pack, all_code)
