"""Names the kernel's code: from kallsyms, and for BPF programs from the recording."""

import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from jitinject.codemap.binaries import build_ids
from jitinject.codemap.binaries.natives import KERNEL, recorded_here
from jitinject.formats.perfdata import features, layouts
from jitinject.formats.perfdata.layouts import Record
from jitinject.formats.perfdata.sideband import Mapping
from jitinject.formats.perfdata.survey import Survey
from jitinject.symbols.frames import NOWHERE, Code, Frame, method_in

UPPER_HALF = 1 << 63
_SYMBOL = re.compile(rb"([0-9a-f]{1,16}) \w (\S+)(?:\t\[(\S+)\])?")
_VALUES = np.array([max(b"0123456789abcdef".find(byte), 0) for byte in range(256)], np.uint8)
"""Of hexadecimal digits. Reading 150,000 lines one by one would take a tenth of a second."""
_MODULE = re.compile(rb"\[?([^/.\]]*)[^/]*$")
"""Its mapping is named `[xfs]`, or after a file such as `xfs.ko.xz`."""


def kernel_frames(survey: Survey, caches: Sequence[Path], addresses: Sequence[int]) -> list[Frame]:
    mappings = [one for one in survey.side_band if isinstance(one, Mapping) and not one.user]
    image = next((one for one in mappings if one.name.startswith(KERNEL)), None)
    modules = [one for one in mappings if not one.name.startswith(KERNEL)]
    symbols = _Symbols(_kallsyms(survey, image, caches), image)
    programs = _programs(survey)

    def frame_at(address: int) -> Frame:
        for extent, name in programs:
            if address in extent:
                return Frame(method_in(name, name), Code.KERNEL)
        for module in modules:
            if module.start <= address < module.end:
                name = symbols.in_module(module, address)
                return Frame(method_in(module.name, name), Code.KERNEL)
        if image and image.start <= address < image.end:
            return Frame(method_in(KERNEL, symbols.in_image(address)), Code.KERNEL)
        is_kernels = address >= UPPER_HALF
        return (
            Frame(method_in(KERNEL, b""), Code.KERNEL)
            if is_kernels
            else Frame(NOWHERE, Code.UNKNOWN)
        )

    return list(map(frame_at, addresses))


class _Symbols:
    """The kernel may have been booted again since the recording, at other addresses."""

    def __init__(self, kallsyms: bytes, image: Mapping | None) -> None:
        self._text = kallsyms
        text = np.frombuffer(kallsyms, np.uint8)
        digits = min(max(kallsyms.find(b" "), 0), 16)
        lines = np.append(0, np.flatnonzero(text == ord("\n")) + 1)
        lines = lines[lines + digits + 3 < len(text)]
        lines = lines[
            np.isin(text[lines + digits + 1], list(b"tTwW"))
            & (text[lines + digits + 3] != ord("$"))
        ]
        starts = np.zeros(len(lines), np.uint64)
        for digit in range(digits):
            starts = starts << 4 | _VALUES[text[lines + digit]]
        order = np.argsort(starts, kind="stable")
        self._starts, self._lines = starts[order], lines[order]
        self._shift = 0
        if image and (mark := image.name.removeprefix(KERNEL)) and image.pgoff:
            at = kallsyms.find(b" %s\n" % mark)
            found = _SYMBOL.match(kallsyms, kallsyms.rfind(b"\n", 0, max(at, 0)) + 1)
            self._shift = int(found[1], 16) - image.pgoff if found and at >= 0 else 0

    def in_image(self, address: int) -> bytes:
        _, name, module = self._at((address + self._shift) % 2**64)
        return b"" if module else name

    def in_module(self, mapping: Mapping, address: int) -> bytes:
        start, name, module = self._at(address)
        own = _MODULE.search(mapping.name)
        is_same = own and own[1].replace(b"-", b"_") == module
        return name if is_same and start >= mapping.start and not self._shift else b""

    def _at(self, address: int) -> tuple[int, bytes, bytes]:
        """A user who may not see the addresses reads them all as 0."""
        last = int(self._starts.searchsorted(np.uint64(address), "right")) - 1
        found = _SYMBOL.match(self._text, self._lines[last]) if last >= 0 else None
        if not found or not (start := int(found[1], 16)):
            return 0, b"", b""
        return start, found[2], found[3] or b""


def _kallsyms(survey: Survey, image: Mapping | None, caches: Sequence[Path]) -> bytes:
    """Those of the running kernel only count if it is the recorded one."""
    recording = survey.recording
    if kept := recording.kernel_files.get("kcore_dir/kallsyms"):
        return kept.read(0, kept.size)
    listed = features.build_ids(recording.features, recording.order).get(KERNEL, b"")
    build_id = (image.build_id if image else b"") or listed
    is_ours = build_ids.same_build_id(build_id, build_ids.kernel_build_id())
    paths = [Path("/proc/kallsyms")] * (is_ours if build_id else recorded_here(recording))
    paths += [cache / os.fsdecode(KERNEL) / build_id.hex() / "kallsyms" for cache in caches]
    for path in filter(Path.is_file, paths):
        with suppress(OSError):
            if re.search(rb"^0*[1-9a-f]", text := path.read_bytes(), re.MULTILINE):
                return text
    return b""


def _programs(survey: Survey) -> list[tuple[range, bytes]]:
    """The code that the kernel has made while it ran, the latest first."""
    shape = struct.Struct(survey.recording.order + layouts.KSYMBOL)
    found = []
    for _, record in survey.naming_records_in_order:
        if len(record) > shape.size and (head := shape.unpack_from(record))[0] == Record.KSYMBOL:
            start, size = head[3:5]
            found.append((range(start, start + size), record[shape.size :].partition(b"\0")[0]))
    return found[::-1]
