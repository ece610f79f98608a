"""Reads what `perf script` prints, for the stacks that only perf can put together."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from jitinject.support.errors import JitinjectError

UNKNOWN = b"[unknown]"
DEEPEST = 8192
"""No record has room for more frames."""

LONGEST_REMEMBERED = 1024
"""Longer lines are parsed again when they come again, or each address would keep a long name."""
WITHOUT_SETTINGS = {"PERF_CONFIG": os.devnull}
"""The user's settings, such as `call-graph.order`, would change what perf prints."""

_HEAD = re.compile(rb" *(-?\d+)/(-?\d+) +(?:(\d+)\.(\d{9}): +)?(\d+) +(\S+): (.*)", re.DOTALL)
_FRAME = re.compile(
    rb"\s*+([0-9a-f]++) (?:\[unknown\]|(.*)\+0x([0-9a-f]++)) \(([^\n]*|/.*)\)\s*\n", re.DOTALL
)
_KERNEL = re.compile(rb"^\[(guest\.)?kernel|\.ko(\.\w+)?$|/vmlinux[^/]*$")
_FRAME_BEGINS = re.compile(rb"\s+[0-9a-f]+ ")


class NamedAddress(NamedTuple):
    """An address with the symbol and the binary in which it lies."""

    address: int
    """In a call chain, perf 6.1 prints the offset in the binary instead."""
    symbol: bytes
    """Empty if it knows none."""
    distance: int
    """From the symbol's start."""
    binary: bytes

    @property
    def in_kernel(self) -> bool:
        return self.address >= 2**63 or _is_kernel(self.binary)


NO_NAME = NamedAddress(0, b"", 0, UNKNOWN)


class PrintedSample(NamedTuple):
    pid: int
    tid: int
    time: int
    period: int
    event: bytes
    frames: list[NamedAddress]
    """Innermost first."""


@dataclass(frozen=True)
class PerfScript:
    program: str
    binaries: Path
    """A folder of binaries by build id."""
    options: Sequence[str] = ()

    def samples(self, recording: Path, timed: bool) -> Iterator[PrintedSample]:
        fields = "pid,tid,period,event,ip,sym,symoff,dso" + (",time" if timed else "")
        # Inlined frames would come from addr2line, which can take minutes.
        options = ["--force", "--ns", "--no-inline", f"--max-stack={DEEPEST}", "-F", fields]
        words = ["--buildid-dir", str(self.binaries), "script", "-i", str(recording.absolute())]
        return parse(self._lines([*words, *options, *self.options]))

    def _lines(self, words: Sequence[str]) -> Iterator[bytes]:
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                [self.program, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                env=os.environ | WITHOUT_SETTINGS,
            ) as perf,
        ):
            try:
                yield from perf.stdout or ()
                perf.wait()
            finally:
                perf.kill()
            if perf.returncode:
                complaints.seek(0)
                said = " ".join(complaints.read().decode(errors="replace").split())[-300:]
                raise JitinjectError(
                    f"perf script ended with status {perf.returncode}, saying {said!r}. "
                    "Put the perf that made the recording first on the PATH."
                )


def parse(lines: Iterable[bytes]) -> Iterator[PrintedSample]:
    """A name may hold line breaks, so a frame goes on until it is whole."""
    sample = None
    unfinished = b""
    texts: dict[bytes, bytes] = {}
    known: dict[bytes, NamedAddress] = {}
    for line in lines:
        if unfinished:
            line = unfinished + line
            unfinished = b""
        elif line[:1] != b"\t" and (head := _HEAD.fullmatch(line)):
            if sample:
                yield sample
            pid, tid, seconds, nanoseconds, period, event, line = head.groups(b"0")
            sample = PrintedSample(
                int(pid), int(tid), int(seconds + nanoseconds), int(period), event, []
            )
            line = b" " + line
        named = known.get(line)
        if not named and (frame := _FRAME.fullmatch(line)):
            address, symbol, distance, binary = frame.groups(b"")
            symbol = texts.setdefault(symbol, symbol)
            binary = texts.setdefault(binary, binary)
            named = NamedAddress(int(address, 16), symbol, int(distance or b"0", 16), binary)
            if len(line) <= LONGEST_REMEMBERED:
                known[line] = named
        if sample and named:
            sample.frames.append(named)
        elif _FRAME_BEGINS.match(line):
            unfinished = line
    if sample:
        yield sample


@cache
def _is_kernel(binary: bytes) -> bool:
    return bool(_KERNEL.search(binary))
