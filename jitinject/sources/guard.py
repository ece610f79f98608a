"""Reads source files, whose paths the recorded program chose.

That program may be another user's, and may name any file. So a file is read only if, with all links
followed, it has the suffix of a source file, and one of these holds:

- It lies below a folder that the user has named.
- It belongs to the user, who is not root.
- Everyone may read it, and may enter the folders above it, up to the top or to the working folder.
  A home does not count as a working folder.

All is decided on open descriptors, so nothing can be swapped meanwhile.
"""

import os
import pwd
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from jitinject.support.errors import Unavailable
from jitinject.support.store.roots import resolved_in

SUFFIXES = tuple(
    f".{suffix}"
    for language in (
        "java kt kts scala groovy clj cljc",
        "js mjs cjs jsx ts mts cts tsx vue svelte coffee",
        "py pyx pxd pxi rb php erl ex jl cs fs",
        "c h cc cpp cxx hh hpp hxx inc inl tcc ipp rs go zig s S f f90 cu",
    )
    for suffix in language.split()
)
CONTAINERS = (".map", "-sources.jar", "src.zip")
"""The ends of the names of files that hold source files."""

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW | os.O_CLOEXEC


class Absent(Unavailable):
    """There is no such file."""


class Guard:
    def __init__(self, named: Iterable[Path]) -> None:
        self._named = {_identity(path.stat()) for path in named}
        self._tops = set()
        with suppress(OSError):
            if not _is_a_home(here := os.stat(".")):
                self._tops.add(_identity(here))

    @contextmanager
    def opened(self, path: str, root: str = "/") -> Iterator[IO[bytes]]:
        """`root` is that of a container, or ours. Raises `Unavailable` with the reason."""
        with ExitStack() as stack:
            try:
                whole = os.fsencode(os.path.abspath(path))
                folder, name = stack.enter_context(resolved_in(root, whole))
                if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                    raise Absent("it is no regular file")
                file = stack.enter_context(open(os.open(name, _READ, dir_fd=folder), "rb"))
                self._check(os.fstat(file.fileno()), os.fsdecode(name), folder, os.stat(root))
            except (FileNotFoundError, NotADirectoryError, ValueError):
                raise Absent("it was not found") from None
            except OSError as error:
                raise Unavailable(str(error.strerror).lower()) from None
            yield file

    def _check(self, file: os.stat_result, name: str, folder: int, root: os.stat_result) -> None:
        if not stat.S_ISREG(file.st_mode) or not name.endswith((*SUFFIXES, *CONTAINERS)):
            raise Unavailable("its name is not that of a source file")
        above = _folders_above(folder, root)
        is_named = not self._named.isdisjoint(map(_identity, [file, *above]))
        if is_named or file.st_uid == os.geteuid() != 0:
            return
        is_open = bool(file.st_mode & stat.S_IROTH)
        for one in above:
            if _identity(one) in self._tops:
                break
            is_open &= bool(one.st_mode & stat.S_IXOTH)
        if not is_open:
            raise Unavailable(
                "not everyone may read it, so it is shown only if --source-dir names its folder"
            )


def _folders_above(folder: int, root: os.stat_result) -> list[os.stat_result]:
    """From this one on, up to the root."""
    found = [os.fstat(folder)]
    with ExitStack() as stack:
        while not os.path.samestat(found[-1], root):
            folder = os.open("..", _FOLDER, dir_fd=folder)
            stack.callback(os.close, folder)
            if os.path.samestat(status := os.fstat(folder), found[-1]):
                break
            found.append(status)
    return found


def _is_a_home(folder: os.stat_result) -> bool:
    with suppress(KeyError, OSError):
        return os.path.samestat(folder, os.stat(pwd.getpwuid(folder.st_uid).pw_dir))
    return False


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
