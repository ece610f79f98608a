"""Folders that allow executable mappings: a dump's marker is one, and so is the JVM's agent."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from jitinject.support.errors import JitinjectError

SHARED = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))


def allows_code(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def for_dumps(last_resort: Path) -> Path:
    """Chooses the folder for dumps. Every user and container has the shared folders."""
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
    for shared in filter(allows_code, SHARED):
        own = shared / f"jitinject-{os.geteuid()}"
        own.mkdir(0o700, exist_ok=True)
        status = own.lstat()
        if status.st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return own
    if os.access(home, os.W_OK):
        return home
    raise JitinjectError(f"cannot write to {home}. Choose another folder with XDG_CACHE_HOME.")
