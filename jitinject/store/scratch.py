"""Files without a name, which vanish when they are closed, however the program ends."""

import os
from contextlib import suppress
from pathlib import Path


def nameless_file(folder: Path | None = None) -> int:
    """In `folder` if that can be done, else in the folder for temporary files."""
    if folder:
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR | os.O_CLOEXEC, 0o600)
    import tempfile  # slow to import, and most runs need no scratch file

    fd, path = tempfile.mkstemp(prefix="jitinject-")
    os.unlink(path)
    return fd
