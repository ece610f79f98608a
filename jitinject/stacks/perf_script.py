"""Has `perf script` name frames and unwind copied stacks, and reads what it prints."""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jitinject.errors import JitinjectError

UNKNOWN = b"[unknown]"
DEEPEST = 8192
"""No record has room for more frames."""

_HEAD = re.compile(rb" *(-?\d+)/(-?\d+) +(?:(\d+)\.(\d{9}): +)?(\d+) +(\S+): (.*)", re.DOTALL)
_FRAME = re.compile(
    rb"\s*+([0-9a-f]++) (?:\[unknown\]|(.*)\+0x([0-9a-f]++)) \(([^\n]*|/.*)\)\s*\n", re.DOTALL
)
_FRAME_BEGINS = re.compile(rb"\s+[0-9a-f]+ ")


class Answer(NamedTuple):
    """What perf says of a frame."""

    address: int
    """In a call chain, perf 6.1 prints the offset in the binary instead."""
    symbol: bytes
    """Empty if it knows none."""
    distance: int
    """From the symbol's start."""
    binary: bytes


NO_ANSWER = Answer(0, b"", 0, UNKNOWN)


class Printed(NamedTuple):
    """A sample."""

    pid: int
    tid: int
    time: int
    period: int
    event: bytes
    frames: list[Answer]
    """Innermost first."""


@dataclass(frozen=True)
class Perf:
    program: str
    binaries: Path
    """A folder of binaries by build id."""

    def samples(self, recording: Path, timed: bool) -> Iterator[Printed]:
        fields = "pid,tid,period,event,ip,sym,symoff,dso" + (",time" if timed else "")
        # Inlined frames would come from addr2line, which can take minutes.
        options = ["--force", "--ns", "--no-inline", f"--max-stack={DEEPEST}", "-F", fields]
        words = ["--buildid-dir", str(self.binaries), "script", "-i", str(recording.absolute())]
        return parse(self._lines([*words, *options]))

    def _lines(self, words: Sequence[str]) -> Iterator[bytes]:
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                [self.program, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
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


def parse(lines: Iterable[bytes]) -> Iterator[Printed]:
    """A name may hold line breaks, so a frame goes on until it is whole."""
    sample, unfinished = None, b""
    known: dict[bytes, Answer] = {}
    for line in lines:
        if unfinished:
            line, unfinished = unfinished + line, b""
        elif line[:1] != b"\t" and (head := _HEAD.fullmatch(line)):
            if sample:
                yield sample
            pid, tid, seconds, nanoseconds, period, event, line = head.groups(b"0")
            sample = Printed(int(pid), int(tid), int(seconds + nanoseconds), int(period), event, [])
            line = b" " + line
        if line not in known and (frame := _FRAME.fullmatch(line)):
            address, symbol, distance, binary = frame.groups(b"")
            known[line] = Answer(int(address, 16), symbol, int(distance or b"0", 16), binary)
        if sample and line in known:
            sample.frames.append(known[line])
        elif _FRAME_BEGINS.match(line):
            unfinished = line
    if sample:
        yield sample
