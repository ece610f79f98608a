"""The exceptions that the library raises."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

EXHAUSTED = {
    errno.ENOSPC: "Free some space, or choose another folder.",
    errno.EDQUOT: "Free some of your quota, or choose another folder.",
    errno.EFBIG: "Raise the limit on file size (ulimit -f), or choose another folder.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
    errno.ENFILE: "The system has too many open files; close some programs.",
    errno.ENOMEM: "Free some memory, or raise the limit on it (ulimit -v).",
}
"""Errors after which nothing else would succeed either, each with its remedy."""


class JitinjectError(Exception):
    """The job cannot be done. The message says what is wrong, where, and what to do."""


class Unavailable(JitinjectError):
    """A file cannot be read. The message is the bare reason."""


class OutOfMemory(JitinjectError):
    """A command that has a way to need less memory adds that to the message."""


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turns the system's errors into ours. A closed pipe is for the caller to judge."""
    try:
        yield
    except BrokenPipeError:
        raise
    except MemoryError:
        raise OutOfMemory(f"out of memory while {doing}. {EXHAUSTED[errno.ENOMEM]}") from None
    except OSError as error:
        where = (
            f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        )
        remedy = EXHAUSTED.get(error.errno or 0, "Check that it exists and that you may use it.")
        kind = OutOfMemory if error.errno == errno.ENOMEM else JitinjectError
        raise kind(f"{error.strerror or error}{where} while {doing}. {remedy}") from None
