"""Makes one signal end a run, after cleaning up.

The handler raises an exception, so that `with` blocks remove what is half written. But Python may
run a handler where its exception is dropped: in a finalizer, in an attribute look-up that numpy
makes, or under a library's `except`. So a timer checks that the exception is still on its way, and
sends the signal again if it is not.
"""

import signal
import sys
import weakref
from collections.abc import Callable
from types import FrameType

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CHECK_INTERVAL = 0.02
"""Seconds."""


class Signalled(BaseException):
    """Not a KeyboardInterrupt, which click would replace with an exception of its own."""


class Signals:
    """Handles the signals that end a run, except those that the user has us ignore."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._raised: Callable[[], Signalled | None] = lambda: None
        self._is_over = False
        sys.unraisablehook = self._report_unraisable
        for number in ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    def stop(self) -> None:
        """Ignores signals from now on. Call it when nothing is left to clean up."""
        self._is_over = True
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._is_over:
            return
        self.received = number
        signal.signal(signal.SIGALRM, self._check)
        signal.setitimer(signal.ITIMER_REAL, CHECK_INTERVAL, CHECK_INTERVAL)
        raise self._new_exception()  # in a variable here, its traceback would keep it alive

    def _new_exception(self) -> Signalled:
        exception = Signalled()
        self._raised = weakref.ref(exception)
        return exception

    def _check(self, number: int, frame: FrameType | None) -> None:
        if self.received and self._raised() is None:
            signal.raise_signal(self.received)

    def _report_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is not Signalled:
            sys.__unraisablehook__(unraisable)
