"""Each sample's right name, worked out from a dump plainly, with none of jitinject's code."""

import struct
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

PAGE = 1024


class Load(NamedTuple):
    time: int
    pid: int
    start: int
    end: int
    name: str
    code: bytes


def loads_in(dump):
    """The loads of a sound little-endian dump, up to where it is cut off."""
    data, at, loads = Path(dump).read_bytes(), 40, []
    while at + 16 <= len(data):
        kind, size, time = struct.unpack_from("<IIQ", data, at)
        if data[at : at + 4] == b"DTiJ":
            kind, size = None, 40
        if size < 16 or at + size > len(data):
            break
        if kind == 0:
            pid, _, _, start, length, _ = struct.unpack_from("<IIQQQQ", data, at + 16)
            name = data[at + 56 : data.index(0, at + 56)].decode(errors="surrogateescape")
            code = data[at + size - length : at + size]
            loads.append(Load(time, pid, start, start + length, name, code))
        at += size
    return loads


class Truth:
    def __init__(self, loads):
        self._by_page = defaultdict(list)
        for load in sorted(loads, key=lambda load: load.time):
            for page in range(load.start // PAGE, (load.end - 1) // PAGE + 1):
                self._by_page[page].append(load)

    def at(self, address, time):
        """The last load over the address up to that time, or None."""
        for load in reversed(self._by_page.get(address // PAGE, ())):
            if load.time <= time and load.start <= address < load.end:
                return load
        return None


def is_builtin(sample):
    """V8's builtins are in its dump, but the binary has names of its own for them."""
    return sample.name.startswith("Builtins_")


def right_names(samples, truth_of, offset=0):
    """For the samples in a load: {(tid, time): name}. `truth_of` takes a pid."""
    found = (
        (sample, truth_of(sample.pid).at(sample.frames[0].address, sample.time - offset))
        for sample in samples
        if sample.frames and not is_builtin(sample)
    )
    return {(sample.tid, sample.time): load.name for sample, load in found if load}


def share_right(samples, names):
    """Of the samples with a right name, the share that a viewer gave it."""
    assert names, "no sample lay in JIT code"
    shown = {(sample.tid, sample.time): sample.name for sample in samples}
    return sum(shown.get(key) == name for key, name in names.items()) / len(names)
