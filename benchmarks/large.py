"""Inputs too large to record: built, or made by repeating a real recording."""

import os
import random
import struct

import numpy as np

from jitinject.perfdata.layouts import Record, Sample
from jitinject.perfdata.reader import read_recording
from jitinject.perfdata.survey import survey
from jitinject.perfdata.writer import Writer
from jitinject.source import Source
from tests.builders.story import ARENA, PID, Story, write_files

CODE_SIZE = 64
LOADS_PER_SAMPLE = 10


def repeated(original, folder, times):
    """The recording's samples and remaps, and its dump, `times` over, one after the other."""
    with original.open("rb") as file, (folder / "perf.data").open("wb") as output:
        source = Source(original.name, file.fileno(), os.fstat(file.fileno()).st_size)
        surveyed = survey(read_recording(source, scratch=None), low_memory=False)
        period = surveyed.latest - surveyed.earliest + 1
        writer = Writer(output.fileno(), surveyed.recording)
        writer.open()
        writer.write(
            _shifted(surveyed.window(extent), surveyed.recording.events.first, copy * period)
            for copy in range(times)
            for extent in surveyed.extents
        )
        writer.close(b"")
    (dump,) = original.parent.glob("jit-*.dump")
    data = bytearray(dump.read_bytes())
    with (folder / dump.name).open("wb") as output:
        output.write(data[:40])
        for _ in range(times):
            output.write(data[40:])
            _advance(data, period)


def _shifted(window, layout, delay):
    if not delay:
        return window.data.tobytes()
    samples, remaps = window.types == Record.SAMPLE, window.types == Record.MMAP2
    window.words[window.starts[samples] + layout.in_sample(Sample.TIME)] += delay
    window.words[window.ends[remaps] + layout.in_trailer(Sample.TIME)] += delay
    keep = samples | remaps | (window.types == Record.FINISHED_ROUND)
    return window.data[np.repeat(keep, np.diff(window.bounds))].tobytes()


def _advance(dump, delay):
    at = 40
    while at < len(dump):
        kind, size, time = struct.unpack_from("<IIQ", dump, at)
        struct.pack_into("<Q", dump, at + 8, time + delay)
        if kind == 0:
            struct.pack_into(
                "<Q", dump, at + 48, struct.unpack_from("<Q", dump, at + 48)[0] + 10**6
            )
        at += size


def many_loads(folder, count, at_one_address=False):
    """One load in ten is sampled. At one address their sizes differ, so that they half overlap."""
    story, sizes = Story(), random.Random(1)
    story.start()
    story.map(ARENA, count * CODE_SIZE)
    for number in range(count):
        address = ARENA if at_one_address else ARENA + number * CODE_SIZE
        story.load(
            f"f{number}", address, sizes.randrange(16, 1024) if at_one_address else CODE_SIZE
        )
        if number % LOADS_PER_SAMPLE == 0:
            story.sample(address + 8)
        if number % 10_000 == 0:
            story.recording.round()
    write_files(folder, story.files())


def many_processes(folder, count):
    story = Story()
    for pid in range(PID, PID + count):
        story.start(pid)
        for number in range(100):
            story.load(f"f{number}", ARENA + number * CODE_SIZE, CODE_SIZE, pid)
            if number % LOADS_PER_SAMPLE == 0:
                story.sample(ARENA + number * CODE_SIZE, pid=pid)
        story.recording.round()
    write_files(folder, story.files())
