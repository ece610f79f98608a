"""Text on its way to the user. Names and paths come from recordings, so all of it is escaped."""

import errno
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from jitinject.support.report import Progress

STANDARD_ERROR = 2
PATIENCE = 0.5
"""Seconds before a progress bar appears; a short run does not wait for its library to load."""
REDRAW = 0.1


class WrongCall(click.ClickException):
    """Options that contradict each other. It takes one line: the usage would not help."""

    def show(self, file: object = None) -> None:
        complain("error", self.message)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else _escaped(char) for char in text)


def _escaped(char: str) -> str:
    is_raw_byte = 0xDC80 <= ord(char) <= 0xDCFF  # as os.fsdecode keeps it
    return f"\\x{ord(char) & 0xFF:02x}" if is_raw_byte else char.encode("unicode_escape").decode()


def tell(*lines: str) -> None:
    """Prints messages, on standard error."""
    for line in lines:
        try:
            click.echo(printable(line), err=True)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), STANDARD_ERROR)  # the terminal has closed


def show(*lines: str) -> None:
    """Prints results, on standard output."""
    for line in lines:
        click.echo(printable(line))


def complain(level: str, message: str) -> None:
    tell(f"jitinject: {level}: {message}")


def show_json(value: Any) -> None:
    import json
    from dataclasses import asdict

    click.echo(json.dumps(value, default=asdict, indent=2))


def word(path: str) -> str:
    """Quotes a path for a command that the user may paste."""
    return shlex.quote(path)


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5 or unit == "GB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if size < 10 and unit != "bytes" else f"{size:.0f} {unit}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


class _Bar:
    """Redrawn by its caller: with a thread for that, the rewrite could not fork its workers."""

    def __init__(self) -> None:
        self._due = time.monotonic() + PATIENCE
        self._display: Any = None

    def advance(self, step: str, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        if self._display is None:
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._display.add_task(step)
            self._display.start()
        self._display.update(
            self._task, description=step, completed=done, total=total, refresh=True
        )
        self._due = time.monotonic() + REDRAW

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


@contextmanager
def progress_bar(quiet: bool) -> Iterator["Progress"]:
    """Draws only on a terminal."""
    with closing(_Bar()) as bar:
        is_shown = not quiet and os.isatty(STANDARD_ERROR)
        yield bar.advance if is_shown else lambda step, done, total: None
