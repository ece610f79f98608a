"""perf's layout for files by build id, which the cache and archives share.

DIR/usr/bin/node/ID/elf
DIR/.build-id/xx/rest-of-ID -> ../../usr/bin/node/ID
"""

import os
import re
from pathlib import Path, PurePosixPath

LINKS = ".build-id"
ELSEWHERE = PurePosixPath("_")
VDSO = b"[vdso]"

_PLAIN_NAME = re.compile(rb"[^/\x00-\x1f\x7f]{1,255}")
LONGEST_PATH = 1024


def tame(path: bytes) -> PurePosixPath | None:
    """A recorded path as one that stays below any folder; None if it is not plainly such a one."""
    names = [name for name in path.split(b"/") if name not in (b"", b".")]
    plain = all(_PLAIN_NAME.fullmatch(name) and name != b".." for name in names)
    if not names or not plain or names[0].startswith(b".") or len(path) > LONGEST_PATH:
        return None
    return PurePosixPath(*map(os.fsdecode, names))


def entry_folder(path: bytes, build_id: bytes) -> PurePosixPath:
    """perf finds an entry by its link; only hotspot needs the path to be the recorded one."""
    return (tame(path) or ELSEWHERE) / build_id.hex()


def entry_name(path: bytes) -> str:
    return "vdso" if path == VDSO else "elf"


def link_path(build_id: bytes) -> PurePosixPath:
    return PurePosixPath(LINKS, build_id.hex()[:2], build_id.hex()[2:])


def link_target(folder: PurePosixPath) -> str:
    return f"../../{folder}"


def debug_file(build_id: bytes) -> Path:
    """Where distributions put the symbols that they have taken out of a binary."""
    return Path("/usr/lib/debug", f"{link_path(build_id)}.debug")
