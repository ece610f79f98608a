"""Decides when a recording ends, and what a signal means for the command."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jitinject.capture.command import Command

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE = 1.0
"""Seconds that a command has to end, in which a runtime writes the rest of its dump."""


class Ending:
    def __init__(self, command: Command | None, duration: float | None) -> None:
        self._command = command
        self._deadline = time.monotonic() + (duration or math.inf)
        self._terminate_at = math.inf
        self.received = 0
        """The first signal that was meant to end the recording."""
        self._has_terminated = False
        self._wants_piece = False

    @contextmanager
    def heeding_signals(self) -> Iterator[None]:
        """SIGHUP stays ignored afterwards: the page is still wanted when the terminal has gone."""
        heeded = [one for one in ENDING if signal.getsignal(one) != signal.SIG_IGN]
        before = {one: signal.signal(one, self._handle) for one in (*heeded, signal.SIGUSR2)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler if number in ENDING[:2] else signal.SIG_IGN)

    def has_come(self, now: float) -> bool:
        if not self._command:
            return bool(self.received) or now >= self._deadline
        if self._command.exit_code() is not None:
            return True
        if now >= self._terminate_at and not self._has_terminated:
            self._terminate()
        return now >= min(self._deadline, self._terminate_at + GRACE)

    def takes_wish_for_piece(self) -> bool:
        wanted, self._wants_piece = self._wants_piece, False
        return wanted

    def exit_code(self) -> int:
        """Waits for the command."""
        if self.received and not self._has_terminated:
            self._terminate()
        code = self._command.exit_code(wait=True) if self._command else None
        return 128 + self.received if self._has_terminated else code or 0

    def _terminate(self) -> None:
        self._has_terminated = not self._command or self._command.exit_code() is None
        if self._command:
            self._command.terminate()

    def _handle(self, number: int, frame: object) -> None:
        if number == signal.SIGUSR2:
            self._wants_piece = True
        elif not self.received:  # The command has got a Ctrl-C too, and may be dealing with it.
            self.received = number
            self._terminate_at = time.monotonic() + GRACE * (number == signal.SIGINT)
