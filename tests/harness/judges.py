"""The outside programs that judge our output: perf, hotspot's parser and elfutils."""

import functools
import io
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from fixtures import workloads

PERFS = ("perf", "perf-newest")
HOTSPOTS = ("hotspot-perfparser", "hotspot-perfparser-newest")
ELFLINTS = ("eu-elflint", "eu-elflint-newest")
UNKNOWN = "[unknown]"


def lacking(what):
    """Skips the test; in CI everything must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def need(program):
    try:
        return workloads.tool(program)
    except workloads.Missing:
        return lacking(program)


def run(*command, **options):
    """The program's standard output; fails with its messages if it does."""
    options.setdefault("env", {**os.environ, "DEBUGINFOD_URLS": ""})
    return workloads.call(need(str(command[0])), *command[1:], **options)


class Frame(NamedTuple):
    address: int
    """In a call chain perf prints the offset in the file instead."""
    name: str
    file: str
    """The binary."""
    line: str = ""
    """`path:line`, from hotspot."""


class Sample(NamedTuple):
    pid: int
    tid: int
    time: int
    frames: tuple[Frame, ...]

    @property
    def name(self):
        return self.frames[0].name if self.frames else UNKNOWN


_HEAD = re.compile(rb"\s*(-?\d+)/(-?\d+)\s+(\d+)\.(\d{9}):(.*)")
_FRAME = re.compile(r"\s*([0-9a-f]+) (.*) \(((?:/|\[|inlined).*)\)\s*")


def perf_samples(path, perf="perf", *, stacks=False, before=(), options=(), **how):
    """What `perf script` makes of each sample: its IP alone, or with `stacks` its call chain."""
    words = ["-i", path, "--ns", "-F", "pid,tid,time,ip,sym,dso", *options]
    words += ["--no-inline"] if stacks else ["-G"]
    samples = []
    frame_in = functools.cache(_frame_in)  # a JVM's stacks have millions of lines, and few differ
    for line in io.BytesIO(run(perf, *before, "script", *words, **how)):
        if not line.startswith(b"\t") and (head := _HEAD.match(line)):
            samples.append([int(head[1]), int(head[2]), int(head[3] + head[4]), []])
            line = head[5]
        if samples and (frame := frame_in(line)):
            samples[-1][3].append(frame)
    return [Sample(pid, tid, time, tuple(frames)) for pid, tid, time, frames in samples]


def _frame_in(line):
    frame = _FRAME.fullmatch(line.decode(errors="surrogateescape"))
    return frame and Frame(int(frame[1], 16), frame[2], frame[3])


_TWICE_HERE = re.compile(r"^\./\./")
"""How hotspot 1.6 spells the folder of a relative path."""


def hotspot_samples(path, hotspot, *options, **how):
    """What the parser of one of the `HOTSPOTS` makes of each sample."""
    with tempfile.NamedTemporaryFile() as output:
        run(hotspot, "--input", path, "--output", output.name, *options, **how)
        return list(_hotspot_events(Path(output.name).read_bytes()))


def in_hotspots(path, *options, **how):
    return [hotspot_samples(path, hotspot, *options, **how) for hotspot in HOTSPOTS]


def agreed_by_hotspots(path, what, *options, **how):
    """`what` of each sample, which must be the same in every hotspot."""
    old, new = (list(map(what, samples)) for samples in in_hotspots(path, *options, **how))
    assert old == new, [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]][:5]
    return new


def hotspot_names(path, *options, **how):
    return agreed_by_hotspots(path, lambda sample: sample.name, *options, **how)


def hotspot_lines(path):
    """The lines of each sample's frames."""
    return agreed_by_hotspots(path, lambda sample: [frame.line for frame in sample.frames])


def _hotspot_events(stream):
    strings, locations, symbols, frames = {-1: ""}, {}, {}, {}

    def frame(location):
        address, file, line, _ = locations[location]
        holder = location
        while holder not in symbols and locations[holder][3] != -1:
            holder = locations[holder][3]
        name, binary = (strings[string] for string in symbols.get(holder, (-1, -1)))
        return Frame(
            address, name or UNKNOWN, binary, f"{_TWICE_HERE.sub('./', strings[file])}:{line}"
        )

    at = 16
    while at < len(stream):
        size, kind = struct.unpack_from("<IB", stream, at)
        body, at = stream[at + 5 : at + 4 + size], at + 4 + size
        if kind == 5:
            strings[struct.unpack_from(">i", body)[0]] = body[8:].decode(errors="surrogateescape")
        elif kind == 3:
            number, address, file, _, line, _, parent = struct.unpack_from(">iQiIiii", body)
            locations[number] = address, file, line, parent
        elif kind == 4:
            number, name, binary = struct.unpack_from(">iii", body)
            symbols[number] = name, binary
        elif kind == 13:
            pid, tid, time, _, count = struct.unpack_from(">iiQII", body)
            stack = struct.unpack_from(f">{count}i", body, 24)
            frames.update((one, frame(one)) for one in stack if one not in frames)
            yield Sample(pid, tid, time, tuple(map(frames.__getitem__, stack)))


def elflint(*files):
    """What the old and the newest eu-elflint object to; empty if nothing."""
    complaints = ""
    for linter in ELFLINTS:
        words = [need(linter), "--gnu-ld", "--quiet", *map(str, files)]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        if done.returncode:
            complaints += f"{linter}, exit {done.returncode}: {done.stdout}{done.stderr}"
    return complaints
