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
    rb"\s*([0-9a-f]+) (?:\[unknown\]|(.*)\+0x([0-9a-f]+)) \(([^\n]*|/.*)\)\s*\n", re.DOTALL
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

    @classmethod
    def parse(cls, text: bytes) -> "Answer":
        found = _FRAME.fullmatch(text)
        assert found
        return cls(int(found[1], 16), found[2] or b"", int(found[3] or b"0", 16), found[4])


class Printed(NamedTuple):
    """A sample."""

    pid: int
    tid: int
    time: int
    period: int
    event: bytes
    frames: list[bytes]
    """The text of each, innermost first."""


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
    whole: set[bytes] = set()
    for line in lines:
        if unfinished:
            line, unfinished = unfinished + line, b""
        elif line[:1] != b"\t" and (head := _HEAD.fullmatch(line)):
            if sample:
                yield sample
            pid, tid, seconds, nanoseconds, period, event, line = head.groups(b"0")
            sample = Printed(int(pid), int(tid), int(seconds + nanoseconds), int(period), event, [])
            line = b" " + line
        if sample and (line in whole or _FRAME.fullmatch(line)):
            whole.add(line)
            sample.frames.append(line)
        elif _FRAME_BEGINS.match(line):
            unfinished = line
    if sample:
        yield sample
