"""The weight of each stack: as `perf script` prints it, and as the product reads it."""

import os
import re
from collections import Counter
from itertools import dropwhile
from unittest import mock

from jitinject.capture.perf import Perf
from jitinject.commands.profiling import ProfileReader
from jitinject.profile.broken_chains import BROKEN
from jitinject.support.store.files import Files
from jitinject.symbols.frames import Code
from tests.harness.judges import need, run

_HEAD = re.compile(r" *(-?\d+)/(-?\d+) +(\d+) +(\S+): (.*)")
_FRAME = re.compile(r"\s*[0-9a-f]+ (.*) \((.*)\)\s*")
NO_NAME = "?"


def by_perf(path, perf="perf", rename=str, before=(), native_names=True):
    """By (event, pid, tid, names from the outermost on). `rename` is applied to JIT code.

    Where perf throws a garbled chain away, the sample has its IP. Without `native_names`, a native
    frame only takes its place, and the innermost one says in which binary. That is for recordings
    of chance: each perf spells C++ in its own way, and takes a call at the very end of a function
    for a part of the next one.
    """
    words = [perf, *before, "script", "-i", path, "-F", "pid,tid,period,event,ip,sym,dso"]
    samples = _samples(run(*words, "--no-inline", "--max-stack", "4000"), rename, native_names)
    if not all(names for *_, names in samples):
        ips = _samples(run(*words, "--hide-call-graph"), rename, native_names)
        samples = [one if one[-1] else ip for one, ip in zip(samples, ips, strict=True)]
    weights = Counter()
    for *whose, period, names in samples:
        weights[(*whose, _from_the_first_name(names))] += period
    return weights


def _from_the_first_name(names):
    """perf keeps the words that follow the end of a chain, and a profile has a note there."""
    return tuple(dropwhile((NO_NAME, BROKEN.name).__contains__, names))


def _place(binary, is_innermost):
    """Memory without a file has many names."""
    is_file = re.search(r"\.so\b|^node|^python|kallsyms", binary)
    return binary if is_innermost and is_file else NO_NAME


def _samples(printed, rename, native_names):
    samples = []
    for line in printed.decode().splitlines():
        if head := _HEAD.fullmatch(line):
            samples.append((head[4], int(head[1]), int(head[2]), int(head[3]), []))
            line = head[5]
        if frame := _FRAME.fullmatch(line):
            name = frame[1]
            if re.search(r"/jitted-|\.elf/", frame[2]):
                name = rename(name)
            elif not native_names:
                name = _place(os.path.basename(frame[2]), not samples[-1][-1])
            samples[-1][-1].insert(0, NO_NAME if name == "[unknown]" else name)
    return samples


def read(path, perf="perf", caches=(), workers=0):
    """`perf` serves for the stacks that only it can put together."""
    chosen = mock.patch("jitinject.capture.perf.find_perf", lambda: Perf(need(perf), None))
    with Files() as files, chosen:
        return ProfileReader(caches, files, workers=workers).read(os.fspath(path))[0]


def rows(profile):
    """Event, thread, frames and weight of each distinct combination of the first three."""
    weights = Counter()
    samples = profile.samples
    for *key, weight in zip(
        *(one.tolist() for one in (samples.event, samples.thread, samples.node, samples.weight)),
        strict=True,
    ):
        weights[tuple(key)] += weight
    for (event, thread, node), weight in weights.items():
        frames = []
        while node >= 0:
            frames.insert(0, profile.frames[profile.tree.labels[node]])
            node = profile.tree.parents[node]
        yield profile.events[event], profile.threads[thread], frames, weight


def by_product(path, perf="perf", caches=(), workers=0, native_names=True):
    weights = Counter()
    for event, thread, frames, weight in rows(read(path, perf, caches, workers)):
        frames = [frame for frame in frames if frame.code != Code.INLINED_NATIVE]
        names = [re.sub(r"^\[(?!stack ).*\]$", NO_NAME, frame.method.name) for frame in frames]
        for at, frame in enumerate(frames):
            if frame.code in (Code.NATIVE, Code.KERNEL) and not native_names:
                names[at] = _place(frame.method.binary, at == len(frames) - 1)
        weights[event, thread.pid, thread.tid, _from_the_first_name(names)] += weight
    return weights
