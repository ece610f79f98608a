"""Folders that allow executable mappings: a dump's marker is one, and so is the JVM's agent."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jitinject.support.errors import JitinjectError

SHARED = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
PRIVATE = "jitinject-dumps-"


def allows_code(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC


@contextmanager
def for_dumps(last_resort: Path) -> Iterator[Path]:
    """Makes a private folder for dumps, and removes it unless a dump is left in it.

    Its name tells the JVM's agent on which device it lay. If the agent misses it there, the
    recording is over. If it is on another device, it is in a container.
    """
    shared = _shared_for_dumps(last_resort)
    folder = Path(tempfile.mkdtemp(prefix=f"{PRIVATE}{shared.stat().st_dev}-", dir=shared))
    try:
        if not os.geteuid():  # root's command may change its user
            folder.chmod(0o1733)
        yield folder
    finally:
        for inner, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(inner)


def _shared_for_dumps(last_resort: Path) -> Path:
    if not (chosen := os.environ.get("JITDUMPDIR")):
        return next(filter(allows_code, SHARED), last_resort)
    if not os.path.isdir(chosen) or not os.access(chosen, os.W_OK):
        raise JitinjectError(
            f"JITDUMPDIR is {chosen}, which is no folder that you may write to. "
            "Create it, or unset the variable."
        )
    return Path(chosen).absolute()


def for_tools(home: Path) -> Path:
    """Returns `home`, or a folder of our own if the user has none, like most system users."""
    with suppress(OSError):
        home.mkdir(0o700, parents=True, exist_ok=True)
        if allows_code(home):
            return home
    for shared in filter(allows_code, (*SHARED[1:], SHARED[0])):  # it is meant to last
        own = shared / f"jitinject-{os.geteuid()}"
        own.mkdir(0o700, exist_ok=True)
        status = own.lstat()
        if status.st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return own
    if os.access(home, os.W_OK):
        return home
    raise JitinjectError(f"cannot write to {home}. Choose another folder with XDG_CACHE_HOME.")
