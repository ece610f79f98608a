"""Decides whether an output may replace the file that has its name. All commands ask here first.

An output never replaces a file that the run reads, a program, or data of another kind. So a file
is replaced only if it is empty, as a temporary file is, or of the output's own kind. Its first
bytes decide that. Its name decides only where they are of no format that we know.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path

from jitinject.support.errors import JitinjectError
from jitinject.support.source import STANDARD_STREAM
from jitinject.support.store.recording_folder import kernel_files_in

STANDARD_OUTPUT = 1
HEAD_SIZE = 512


class Output(Enum):
    """The kinds of output, each with its name in messages."""

    RECORDING = "a recording"
    PROFILE = "a profile"
    """A page, folded stacks or a pprof profile."""
    ARCHIVE = "an archive"


_USUAL_NAMES = {
    Output.RECORDING: r"(^perf|\.perf|\.jit)\.data(\.old|\.\d+)?$",
    Output.PROFILE: r"\.(html?|folded|pprof|pb\.gz)$",
    Output.ARCHIVE: r"\.(tar(\.\w+)?|tgz|txz|tbz2|t?zst)$",
}
_PROGRAM = "a program"
_FORMATS: dict[bytes, str] = {
    rb"PERFILE2|2ELIFREP": Output.RECORDING.value,
    rb"DTiJ|JiTD": "a jitdump",
    rb"v8-version,": "a log of V8",
    rb"\x7fELF|#!": _PROGRAM,
    rb"<!doctype html>.*default-src 'none'": Output.PROFILE.value,
    rb".{257}ustar": Output.ARCHIVE.value,
}


def check_output(output: str, kind: Output, reads: Iterable[str] = (), option: str = "-o") -> None:
    """Raises `JitinjectError` unless `output` may be written. Call it before any work is done.

    `reads` are the files that the run reads, and `option` is the one that named the output.
    """
    if output == STANDARD_STREAM:
        if os.isatty(STANDARD_OUTPUT):
            raise JitinjectError(
                f"standard output is a terminal. Pipe it on, or name a file with {option}."
            )
        return
    check_not_read(output, reads, option)
    path = Path(os.path.realpath(output))
    if not os.access(path.parent, os.W_OK | os.X_OK):
        why = "you may not write to its folder" if os.path.isdir(path.parent) else "no such folder"
        raise JitinjectError(f"cannot write {output}: {why}. Choose another place with {option}.")
    if not os.path.exists(path) or (kind is Output.RECORDING and path.is_dir()):
        return  # whoever writes a recording as a folder checks what an earlier folder holds
    if not path.is_file():
        raise JitinjectError(f"{output} is not a regular file. Name a file with {option}.")
    if (found := _what_is_in(path, kind, Path(output).name)) != kind.value:
        raise JitinjectError(
            f"the output would replace {output}, which is {found}. "
            f"Name another file with {option}, or remove this one."
        )


def check_not_read(output: str, reads: Iterable[str], option: str = "-o") -> None:
    """Refuses an output that is among `reads`. Repeat it for the files that a run finds later."""
    if output == STANDARD_STREAM:
        return
    for name in reads:
        with suppress(OSError, ValueError):
            if _would_replace(Path(output).resolve(), name):
                raise JitinjectError(
                    f"the output {output} would replace {name}. Choose another with {option}."
                )


def _would_replace(output: Path, name: str) -> bool:
    """Whether writing `output` would cost the input `name`.

    A recording in a folder consists of several files, and an output may be such a folder.
    """
    if name == STANDARD_STREAM:
        return os.path.samestat(os.stat(0), output.stat())
    input = Path(name).resolve()
    if input.is_dir():
        is_stream = output.parent.samefile(input) and re.fullmatch(r"data(\.\d+)?", output.name)
        if is_stream or any(output == input / file for file in kernel_files_in(input)):
            return True
    return output.samefile(input) or (input.name == "data" and output.samefile(input.parent))


def _what_is_in(path: Path, expected: Output, name: str) -> str:
    """Describes an existing file. An empty one counts as the `expected` kind."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_SIZE)
    except PermissionError:
        return "not readable for you"
    same: str = expected.value
    if not head:
        return same
    for pattern, description in _FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            return description
    if re.search(_USUAL_NAMES[expected], name, re.IGNORECASE):
        return same
    if expected is Output.ARCHIVE and _is_compressed_tar(path):
        return same
    return _PROGRAM if os.access(path, os.X_OK) else f"not {same}"


def _is_compressed_tar(path: Path) -> bool:
    import tarfile  # slow to import

    with suppress(EOFError, OSError):
        return tarfile.is_tarfile(path)
    return False
