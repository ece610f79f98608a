"""Follows a path as a process in a container would, without ever leaving its root."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MOST_LINKS = 40
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC


def has_own_root(pid: int) -> bool:
    """Whether a live process may mean other files by a path than we do."""
    try:
        return any(
            not os.path.samefile(f"/proc/{pid}/{link}", f"/proc/self/{link}")
            for link in ("ns/mnt", "root")
        )
    except OSError:
        return False


def pid_in_container(pid: int) -> int | None:
    """Returns the pid that a live process with a root of its own knows itself by."""
    if not has_own_root(pid):
        return None
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        if inner := re.search(rb"^NSpid:.*\s(\d+)$", status, re.MULTILINE):
            return int(inner[1])
    return pid


@contextmanager
def resolved_in(root: str, path: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the folder, as a descriptor, and the name that `path` leads to, which is no link.

    The kernel would resolve an absolute link against our root, so it is given one name at a time.
    """
    folders = [os.open(root, _FOLDER)]
    try:
        ahead = path.split(b"/")[::-1]
        links = 0
        while ahead:
            name = ahead.pop()
            if name == b".." and len(folders) > 1:
                os.close(folders.pop())
            if name in (b"", b".", b".."):
                continue
            if stat.S_ISLNK(os.lstat(name, dir_fd=folders[-1]).st_mode):
                if (links := links + 1) > MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = os.readlink(name, dir_fd=folders[-1])
                while target.startswith(b"/") and len(folders) > 1:
                    os.close(folders.pop())
                ahead += target.split(b"/")[::-1]
            elif ahead:
                folders.append(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folders[-1]))
            else:
                yield folders[-1], name
                return
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    finally:
        for folder in folders:
            os.close(folder)
