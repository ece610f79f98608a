"""Tells stories of many processes step by step, and knows by plain rules what each hit is."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from jitinject.codemap.timeline.space import LATE_WINDOW
from tests.harness.builders.story import ARENA, ARENA_SIZE, GONE, MARKER, PID, SECOND, Story
from tests.harness.judges import UNKNOWN

SLOT, SLOTS = 0x10, 16
CODE, FILE, ANONYMOUS = "code", "file", "anonymous"
NATIVE = "native"
DUMPS = "dumps"
"""The folder that holds them."""
ARENAS = {
    "private": {"name": "//anon"},
    "shared": {"name": "/dev/zero (deleted)", "shared": True},
    "file": {"name": "/dev/shm/jit (deleted)"},
}


class Fact(NamedTuple):
    time: int
    kind: str
    addresses: range
    name: str = UNKNOWN
    left: range = range(0)
    """Where the code was before."""


def plain_name(facts, entries, address, time):
    """`entries` are those of the perf maps, the weakest first."""
    changes, owner = [], None
    for fact in facts:
        if address in fact.addresses:
            changes.append(fact)
            owner = fact.name if fact.kind == CODE else owner
        elif address in fact.left and owner == fact.name:
            changes.append(Fact(fact.time, CODE, fact.left))
            owner = None
    past = [fact for fact in changes if fact.time <= time]
    for ignored, wanted in [(ANONYMOUS, CODE), (CODE, FILE)]:
        for last in [fact for fact in past if fact.kind != ignored][-1:]:
            if last.kind == wanted and last.name != UNKNOWN:
                return last.name
    for coming in [fact for fact in changes if fact.time > time and fact.kind == CODE][:1]:
        if coming.name != UNKNOWN and coming.time - time <= LATE_WINDOW:
            return coming.name
    return next((name for where, name in reversed(entries) if address in where), UNKNOWN)


@dataclass(eq=False)
class Family:
    """A JIT and its forks."""

    arena: int
    memory: str
    in_container: bool
    members: list = field(default_factory=list)


@dataclass(eq=False)
class Actor:
    """A process."""

    pid: int
    inner_pid: int
    family: Family
    parent: "Actor | None" = None
    facts: list = field(default_factory=list)
    markers: list = field(default_factory=list)
    """The folder, the name and the inode of each dump that it has mapped."""
    dump: object = None
    """That to which it writes."""
    code: dict = field(default_factory=dict)
    """By name: the dump, the index there, and the addresses."""
    entries: list = field(default_factory=list)
    has_written: bool = False

    def lineage(self):
        return [*(self.parent.lineage() if self.parent else []), self]


class Hit(NamedTuple):
    actor: Actor
    time: int
    addresses: tuple


class Teller:
    """Each step takes a process and some addresses, and does nothing if that makes no sense."""

    def __init__(self, library, is_recorded):
        self.story, self.library, self.is_recorded = Story(), library, is_recorded
        self.actors, self.hits, self.folders = [], [], {}
        self.has_unseen_forks = False
        """Then no recording tells which of its parent's code a fork has."""

    def start(self, memory, in_container):
        family = Family(ARENA + len(self.actors) * 16 * ARENA_SIZE, memory, in_container)
        actor = self._new_actor(family)
        self.story.tick(5 * SECOND)
        self._begin_program(actor)
        self.announce(actor, None)

    def step(self, action, who, first_slot, slots):
        actor = self.actors[who % len(self.actors)]
        start = actor.family.arena + SLOT * first_slot
        getattr(self, action)(actor, range(start, start + SLOT * slots))

    def announce(self, actor, where):
        """A further dump, which begins with a stub."""
        if actor.family.memory == "shared" and actor.family.members[0].dump:
            return
        inode = len(self.folders) + 1
        name, folder = f"jit-{actor.inner_pid}.dump", f"{DUMPS}/{inode}"
        actor.dump = self.story.announce(
            actor.pid, folder=f"{GONE}/{len(actor.markers)}", inner=actor.inner_pid,
            file=f"{folder}/{name}", inode=inode,
        )  # fmt: skip
        actor.markers.append((f"{GONE}/{len(actor.markers)}/{name}", inode))
        self.folders[actor.dump] = folder
        stub = actor.family.arena + ARENA_SIZE // 2
        self.load(actor, range(stub, stub + SLOT))

    def load(self, actor, where):
        if actor.dump:
            time = self.story.tick()
            name = f"code{time // 1000}"
            actor.dump.load(time, name, where.start, len(where), pid=actor.inner_pid)
            self._place(actor, Fact(time, CODE, where, name), actor.dump.next_index - 1)

    def move(self, actor, where):
        movable = [
            (name, *rest) for name, (dump, *rest) in actor.code.items() if dump is actor.dump
        ]
        for name, index, old in movable[-len(where) // SLOT :][:1]:
            facts = [fact for member in actor.family.members for fact in member.facts]
            if any({*fact.addresses} & {*old} for fact in facts if fact.kind == FILE):
                return  # JITs move code within their arenas only
            time, new = self.story.tick(), range(where.start, where.start + len(old))
            actor.dump.move(time, index, old.start, new.start, len(old), actor.inner_pid)
            self._place(actor, Fact(time, CODE, new, name, old), index)

    def list_entry(self, actor, where):
        """In a container that has gone, only a dump tells a process's pid."""
        if actor.family.in_container and not (actor.dump and actor.dump.pid == actor.inner_pid):
            return
        actor.entries.append((where, f"entry{actor.pid}_{len(actor.entries)}"))

    def remap(self, actor, where):
        self.story.map(where.start, len(where), pid=actor.pid, **ARENAS[actor.family.memory])
        actor.facts.append(Fact(self.story.now, ANONYMOUS, where))

    def map_file(self, actor, where):
        if actor.family.memory == "shared" and not self.is_recorded:
            return  # nothing would tell that the memory under the file is shared
        self.story.map(where.start, len(where), pid=actor.pid, **self.library)
        actor.facts.append(Fact(self.story.now, FILE, where, NATIVE))

    def fork(self, actor, where):
        """The fork goes on with its parent's dump, until it announces one."""
        fork = self._new_actor(actor.family)
        fork.parent, fork.dump, fork.code = actor, actor.dump, dict(actor.code)
        fork.facts, fork.markers = list(actor.facts), list(actor.markers)
        self.story.fork(fork.pid, actor.pid)

    def exec(self, actor, where):
        if actor.parent and not actor.has_written and not actor.entries:
            family = Family(actor.family.arena, "private", in_container=False)
            program = Actor(actor.pid, actor.pid, family)
            if not actor.family.in_container:
                family.members.append(program)
                self.actors[self.actors.index(actor)] = program
                self._begin_program(program)

    def wait(self, actor, where):
        self.story.tick(LATE_WINDOW * 2 // 3)

    def sample(self, actor, where):
        self.story.sample(where[0], pid=actor.pid, callers=[where[-1]])
        self.hits.append(Hit(actor, self.story.now, (where[0], where[-1])))

    def attach(self):
        """perf was not there so far. It lists what is mapped now."""
        recording = self.story.recording
        recording.records.clear()
        self.hits.clear()
        self.is_recorded = True
        self.has_unseen_forks = any(one.pid != one.family.members[0].pid for one in self.actors)
        self.has_unseen_forks |= any(not one.markers for one in self.actors)
        for actor in self.actors:
            recording.comm(0, actor.pid, "jit")
            for path, inode in actor.markers:
                recording.mmap(0, actor.pid, MARKER + 4096 * inode, 4096, path, inode=inode)
            mapped = list(self._mapped(actor))
            for fact in mapped:
                how = self.library if fact.kind == FILE else ARENAS[actor.family.memory]
                recording.mmap(0, actor.pid, fact.addresses.start, len(fact.addresses), **how)
            files = {at for fact in mapped if fact.kind == FILE for at in fact.addresses}
            code = [fact for fact in actor.facts if fact.kind == CODE]
            actor.facts[:] = mapped + [fact for fact in code if files.isdisjoint(fact.addresses)]
        self.story.tick(SECOND)
        recording.comm(self.story.tick(), PID - 1, "first event")

    def finish(self):
        for actor in self.actors:
            if actor.entries:
                lines = (f"{at.start:x} {len(at):x} {name}\n" for at, name in actor.entries)
                path = f"perf-{actor.inner_pid}.map"
                if actor.family.in_container:
                    path = f"{self.folders[actor.dump]}/{path}"
                self.story.beside[path] = "".join(lines).encode()

    def stacks(self):
        """The right names of each sample's two frames."""
        return [
            [
                plain_name(
                    actor.facts, [e for one in actor.lineage() for e in one.entries], at, time
                )
                for at in addresses
            ]
            for actor, time, addresses in self.hits
        ]

    def _new_actor(self, family):
        pid = PID + len(self.actors)
        actor = Actor(pid, len(family.members) + 1 if family.in_container else pid, family)
        family.members.append(actor)
        self.actors.append(actor)
        return actor

    def _begin_program(self, actor):
        self.story.exec(actor.pid)
        self.story.map(0x40_0000, 0x1000, "/gone/program", actor.pid)
        self.story.map(actor.family.arena, ARENA_SIZE, pid=actor.pid, **ARENAS[actor.family.memory])

    def _place(self, actor, fact, index):
        actor.has_written = True
        for one in actor.family.members if actor.family.memory == "shared" else [actor]:
            one.facts.append(fact)
            one.code[fact.name] = actor.dump, index, fact.addresses

    def _mapped(self, actor):
        def kind_at(address):
            over = [f.kind for f in actor.facts if f.kind != CODE and address in f.addresses]
            return over[-1] if over else ANONYMOUS

        arena = actor.family.arena
        for kind, run in groupby(range(arena, arena + SLOT * SLOTS, SLOT), kind_at):
            starts = list(run)
            yield Fact(0, kind, range(starts[0], starts[-1] + SLOT), NATIVE)
        yield Fact(0, ANONYMOUS, range(arena + SLOT * SLOTS, arena + ARENA_SIZE))
