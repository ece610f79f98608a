"""Notices when the command's work is done by a process that is not recorded, or not for long."""

import os
import socket
import struct
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jitinject.formats.perfdata.live.observer import Observer
from jitinject.support import processes
from jitinject.support.processes import SYSTEM_TIME, USER_TIME, described, open_files
from jitinject.support.report import Kind, Notice, notice

FIRST_LOOK = 0.2
"""Seconds. Each further look comes when the command is older by this factor:"""
LATER = 1.4
MOST_SOCKETS = 32
LEAST_WORK = 0.5
"""In seconds, and as a part of the command's own processor time."""
LISTED = 3


class Peers(Observer):
    """The processes of this machine that the command is connected to."""

    def __init__(self, command: int) -> None:
        self._command = command
        self._began = time.monotonic()
        self._age = FIRST_LOOK
        self._seen: set[str] = set()
        self._worked_before: dict[int, float] = {}

    def caught_up(self, now: float) -> None:
        if now < self._began + self._age:
            return
        self._age = (now - self._began) * LATER
        family = [self._command, *processes.descendants([self._command])]
        sockets = (
            (pid, fd, name)
            for pid in family
            for fd, name in open_files(pid).items()
            if name.startswith("socket:") and fd > 2 and name not in self._seen
        )
        ports = set()
        peers = set()
        for pid, fd, name in islice(sockets, MOST_SOCKETS):
            with suppress(OSError), socket.socket(fileno=processes.duplicate(pid, fd)) as own:
                there, here = own.getpeername(), own.getsockname()
                self._seen.add(name)
                if own.family == socket.AF_UNIX:
                    answer = own.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                    peers.add(struct.unpack("iII", answer)[0])
                elif own.family in (socket.AF_INET, socket.AF_INET6) and there[0] == here[0]:
                    ports.add((there[1], here[1]))
        for pid in {*peers, *_owners(ports)} - {*family, os.getpid()}:
            self._worked_before.setdefault(pid, _worked(pid))

    def busy_ones(self, own_seconds: float, recorded: Collection[int]) -> Iterator[Notice]:
        for pid, before in self._worked_before.items():
            seconds = _worked(pid) - before
            if pid not in recorded and seconds >= LEAST_WORK * max(own_seconds, 1):
                yield notice(
                    Kind.DAEMON,
                    f"the command was connected to the daemon {described(pid)}, which worked for "
                    f"{seconds:.1f} s meanwhile",
                    "That work is not in the recording. "
                    f"For it: jitinject record -p {pid} -- COMMAND",
                    share=seconds / (seconds + own_seconds),
                )


def survivors(family: Collection[int]) -> Iterator[Notice]:
    """For the processes of a command that has ended."""
    if living := sorted(filter(processes.is_alive, family)):
        more = f" and {len(living) - LISTED:,} more" if len(living) > LISTED else ""
        yield notice(
            Kind.DAEMON,
            f"the command has ended, but {', '.join(map(described, living[:LISTED]))}{more} "
            "went on as a daemon",
            "The recording ends with the command. For the rest: "
            f"jitinject record -p {','.join(map(str, living[:LISTED]))} --duration 30",
        )


def _owners(ports: Collection[tuple[int, int]]) -> list[int]:
    """Finds the processes with a TCP connection from one port to another."""
    names = set()
    for table in ("tcp", "tcp6") if ports else ():
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                if (int(row[1][-4:], 16), int(row[2][-4:], 16)) in ports:
                    names.add(f"socket:[{row[9]}]")
    everyone = processes.all_pids() if names else []
    return [pid for pid in everyone if not names.isdisjoint(open_files(pid).values())]


def _worked(pid: int) -> float:
    ticks = (processes.stat_field(pid, place) or 0 for place in (USER_TIME, SYSTEM_TIME))
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
