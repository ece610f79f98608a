"""The command line: the only place that prints, and where errors become exit codes."""

import gc
import os
import signal
import sys
from typing import NoReturn

import click

from jitinject.cli.commands import jitinject
from jitinject.cli.signals import Signals
from jitinject.cli.terminal import complain
from jitinject.support.errors import EXHAUSTED, JitinjectError

FAILED = 1
WRONG_CALL = 2


def main() -> NoReturn:
    gc.set_threshold(200_000)  # we make few cycles, and looking for them would slow the start
    signals = Signals()
    try:
        code = _run()
        signals.stop()
    except BaseException:  # a library may have turned the signal's exception into another
        signals.stop()
        if not signals.received:
            raise
    if signals.received:
        if signals.received == signal.SIGINT:
            complain("error", "interrupted")
        code = 128 + signals.received
    if code:
        _drop_unwritten_output()
    gc.freeze()
    sys.exit(code)


def _run() -> int:
    try:
        return int(jitinject.main(prog_name="jitinject", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return WRONG_CALL
    except JitinjectError as error:
        complain("error", str(error))
        return FAILED
    except OSError as error:  # the library raises its own errors, so this is from printing
        remedy = EXHAUSTED.get(error.errno or 0, "Send it elsewhere.")
        complain("error", f"cannot write to standard output: {error.strerror}. {remedy}")
        return FAILED


def _drop_unwritten_output() -> None:
    """Discards what could not be written to standard output.

    Python would try to write it again at its exit, and complain.
    """
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
