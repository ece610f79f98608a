"""Turns what perf says of an address into a frame: its method, its kind of code, and its line."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from elfgen.layouts import SIGNATURE
from jitinject.discovery.markers import is_injected
from jitinject.perfdata.sideband import ARENAS, Mapping
from jitinject.placement import method_view
from jitinject.stacks.binaries import Binaries
from jitinject.stacks.line_tables import LineTables
from jitinject.stacks.perf_script import UNKNOWN, Answer
from jitinject.stacks.profile import Code, Frame, Method

UNNAMED_JIT_CODE = Method("[JIT code without a name]")
NOWHERE = Method("[unknown]")

METHOD_VIEW = os.fsencode(f"/{method_view.FILE_NAME}")
INLINED_SLOT = bytes([method_view.INLINED])

_KERNEL = re.compile(rb"^\[(guest\.)?kernel|\.ko(\.\w+)?$|/vmlinux[^/]*$")
_PERF_MAP = re.compile(rb"/perf-\d+\.map$|^\[JIT\]")


class JitFiles:
    """The ELF files that a rewrite has mapped into a recording."""

    def __init__(self, mappings: Iterable[Mapping], binaries: Binaries) -> None:
        self._binaries = binaries
        self.bases: dict[bytes, set[int]] = defaultdict(set)
        """For each file, the addresses at which its first byte would lie."""
        self.missing: list[bytes] = []
        """Those that were asked for in vain."""
        for mapping in filter(is_injected, mappings):
            self.bases[mapping.name].add(mapping.start - mapping.pgoff)

    def frames(self, name: bytes, answers: Sequence[tuple[Answer, bool]]) -> list[Frame]:
        """For addresses in one file, each with whether it is a return address."""
        image = self._binaries.read(name)
        if image is None:
            self.missing.append(name)
        tables = _line_tables(image)
        if not image or not tables:
            return [_jit_frame(answer) for answer, _ in answers]
        is_method_view = name.endswith(METHOD_VIEW)
        # perf prints addresses or, by its version, offsets in the file, whose base is 0.
        printed = {answer.address - answer.distance for answer, _ in answers if answer.symbol}
        bases = [0] if printed <= tables.functions.keys() else [*self.bases[name], 0]
        frames = []
        for answer, is_return in answers:
            frame, distance = _jit_frame(answer), answer.distance
            starts = (answer.address - distance - base for base in bases)
            function = next(filter(tables.functions.__contains__, starts), None)
            if answer.symbol and function is not None:
                if is_return and not is_method_view:
                    distance = max(distance - 1, 0)  # the call is the instruction before
                inlined = is_method_view and image.startswith(INLINED_SLOT, function + distance)
                code = Code.INLINED if inlined else Code.JIT
                frame = Frame(frame.method, code, *tables.line(function, distance))
            frames.append(frame)
        return frames


def frames_of(answers: Sequence[tuple[Answer, bool]], jit_files: JitFiles) -> list[Frame]:
    """Each answer comes with whether its address is a return address."""
    by_binary: dict[bytes, list[int]] = defaultdict(list)
    for number, (answer, _) in enumerate(answers):
        by_binary[answer.binary].append(number)
    frames: dict[int, Frame] = {}
    for binary, numbers in by_binary.items():
        own = [answers[number] for number in numbers]
        if binary in jit_files.bases:
            frames.update(zip(numbers, jit_files.frames(binary, own), strict=True))
        else:
            examples = {answer.symbol: answer for answer, _ in own}
            of_symbol = {symbol: _other(answer) for symbol, answer in examples.items()}
            frames.update(zip(numbers, (of_symbol[one.symbol] for one, _ in own), strict=True))
    return [frames[number] for number in range(len(answers))]


def in_kernel(answer: Answer) -> bool:
    return answer.address >= 2**63 or _is_kernel(answer.binary)


@cache
def _is_kernel(binary: bytes) -> bool:
    return bool(_KERNEL.search(binary))


def _line_tables(image: bytes | None) -> LineTables | None:
    """perf inject's files have none that we can read."""
    try:
        return LineTables(image) if image and image.endswith(SIGNATURE) else None
    except (ValueError, IndexError, struct.error):
        return None


def _other(answer: Answer) -> Frame:
    if _PERF_MAP.search(answer.binary) or answer.binary.startswith(ARENAS):
        return _jit_frame(answer)
    if answer.binary == UNKNOWN:
        return Frame(NOWHERE, Code.UNKNOWN)
    binary = os.path.basename(answer.binary).decode(errors="replace")
    name = answer.symbol.decode(errors="replace") or f"[{binary.strip('[]')}]"
    return Frame(Method(name, binary), Code.KERNEL if in_kernel(answer) else Code.NATIVE)


def _jit_frame(answer: Answer) -> Frame:
    if not answer.symbol:
        return Frame(UNNAMED_JIT_CODE, Code.UNKNOWN)
    return Frame(Method(answer.symbol.decode(errors="replace")), Code.JIT)
