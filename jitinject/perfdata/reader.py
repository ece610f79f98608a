"""Opens a recording of any form."""

import struct
from collections.abc import Iterable
from dataclasses import replace

from jitinject.errors import JitinjectError
from jitinject.perfdata import fileform, layouts, merge, pipeform
from jitinject.perfdata.layouts import Feature
from jitinject.perfdata.recording import Recording
from jitinject.source import Source
from jitinject.store.scratch import Scratch

_REMEDIES = {
    "a jitdump": "Give the perf.data that was recorded with it.",
    "empty": "Record it again, and let perf record finish.",
}


def read_recording(file: Source, scratch: Scratch, lanes: Iterable[Source] = ()) -> Recording:
    """`lanes` are the files `data.N` that lie beside `file` in the directory form."""
    head = file.read(0, layouts.PIPE_HEADER_SIZE)
    order = layouts.MAGICS.get(head[:8])
    if order is None:
        kind = file.describe()
        remedy = _REMEDIES.get(kind, "Give the file that perf record wrote, unpacked.")
        raise JitinjectError(f"{file.name} is not a perf recording: it is {kind}. {remedy}")
    if head[8:] == struct.pack(order + "Q", layouts.PIPE_HEADER_SIZE):
        recording = pipeform.read(file, order, scratch)
    else:
        recording = fileform.read(file, order)

    streams = [recording.stream, *(lanes if recording.form == "directory" else ())]
    clean = True
    if recording.compressed:
        from jitinject.perfdata import compression  # zstandard takes 30 ms to import

        streams, clean = compression.unpack(streams, order, recording.events, scratch())
    if recording.form == "directory":
        stream, merged_cleanly = merge.merge(streams, order, recording.events, scratch())
        streams, clean = [stream], clean and merged_cleanly
    undone = (Feature.COMPRESSED, Feature.DIR_FORMAT)
    return replace(
        recording,
        stream=streams[0],
        unfinished=recording.unfinished or not clean,
        features={n: content for n, content in recording.features.items() if n not in undone},
    )
