"""Inputs made from a real recording: a longer one, and a plainer dump."""

import os
import struct

import numpy as np

from jitinject.formats.jitdump.layouts import RecordId
from jitinject.formats.perfdata.layouts import Record, Sample
from jitinject.formats.perfdata.reader import read_recording
from jitinject.formats.perfdata.survey import survey
from jitinject.formats.perfdata.writer import Writer
from jitinject.support.source import Source

DUMP_HEADER_SIZE = 40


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
        output.write(data[:DUMP_HEADER_SIZE])
        for _ in range(times):
            output.write(data[DUMP_HEADER_SIZE:])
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
    for at, kind, _ in _records(dump):
        _add(dump, at + 8, delay)
        if kind == RecordId.CODE_LOAD:
            _add(dump, at + 48, 10**6)  # its index


def _add(dump, at, amount):
    struct.pack_into("<Q", dump, at, struct.unpack_from("<Q", dump, at)[0] + amount)


def without_inlining(original, folder):
    """The dump of the folder `original`, without its records of inlined frames."""
    (dump,) = original.glob("jit-*.dump")
    data = dump.read_bytes()
    with (folder / dump.name).open("wb") as output:
        output.write(data[:DUMP_HEADER_SIZE])
        for at, kind, size in _records(data):
            if kind != RecordId.INLINED_FRAMES:
                output.write(data[at : at + size])


def _records(dump):
    """The position, kind and size of each."""
    at = DUMP_HEADER_SIZE
    while at < len(dump):
        kind, size = struct.unpack_from("<II", dump, at)
        yield at, kind, size
        at += size
