"""What /proc says of living processes."""

import os
from pathlib import Path

DELETED = b" (deleted)"


def executable_files(pid: int, with_removed: bool = True) -> list[bytes]:
    """Returns the paths that a live process has mapped executable, as it spells them itself."""
    try:
        root = os.readlink(b"/proc/%d/root" % pid).rstrip(b"/")
        lines = Path(f"/proc/{pid}/maps").read_bytes().splitlines()
    except OSError:
        return []
    rows = (line.split(maxsplit=5) for line in lines)
    paths = (row[5] for row in rows if len(row) == 6 and b"x" in row[1] and row[5][:1] == b"/")
    inside = (path[len(root) :] if path.startswith(root + b"/") else path for path in paths)
    wanted = (path for path in inside if with_removed or not path.endswith(DELETED))
    return list(dict.fromkeys(path.removesuffix(DELETED) for path in wanted))
