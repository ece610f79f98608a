"""Opens a recording of any form."""

import struct
from collections.abc import Iterable
from dataclasses import replace

from jitinject.formats.perfdata import fileform, layouts, merge, pipeform
from jitinject.formats.perfdata.copied_samples import Unwinding
from jitinject.formats.perfdata.layouts import Feature
from jitinject.formats.perfdata.recording import Recording
from jitinject.formats.perfdata.trimming import Trimmer
from jitinject.support.errors import JitinjectError
from jitinject.support.source import Source
from jitinject.support.store.scratch import Scratch

_REMEDIES = {
    "a jitdump": "Give the perf.data that was recorded with it.",
    "empty": "Record it again, and let perf record finish.",
}


def read_recording(
    file: Source,
    scratch: Scratch,
    lanes: Iterable[Source] = (),
    unwinding: Unwinding = Unwinding.NEVER,
) -> Recording:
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
        from jitinject.formats.perfdata import compression  # zstandard takes 30 ms to import

        leaves_copies = unwinding.applies_to(recording) and _can_unpack_again(recording)
        trimmer = Trimmer.of(recording.events, order, keeps_copies=not leaves_copies)
        if trimmer and leaves_copies:
            recording = replace(recording, with_copies=recording.stream)
        streams, clean = compression.unpack(streams, order, trimmer, scratch())
    if recording.form == "directory":
        stream, merged_cleanly = merge.merge(streams, order, recording.events, scratch())
        streams = [stream]
        clean = clean and merged_cleanly
    undone = (Feature.COMPRESSED, Feature.DIR_FORMAT)
    return replace(
        recording,
        stream=streams[0],
        unfinished=recording.unfinished or not clean,
        features={n: content for n, content in recording.features.items() if n not in undone},
    )


def _can_unpack_again(recording: Recording) -> bool:
    """Only the header of a finished file tells beforehand that there is no hardware trace."""
    is_plain_file = recording.form == "file" and not recording.unfinished
    return is_plain_file and Feature.AUXTRACE not in recording.features
