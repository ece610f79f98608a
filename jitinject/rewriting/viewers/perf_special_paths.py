"""perf 6.1 and 7.3, `dso__load`; perf 7.3, `__report_module`: paths with a meaning.

The first reads a mapped file whose path begins with `/tmp/perf-` as a perf map. The second unwinds
through one that begins with `/tmp/jitted-` from a wrong base. Such paths are spelled `/tmp/./...`.
"""

import os
from pathlib import Path

SPECIAL = ("/tmp/jitted-", "/tmp/perf-")


def mapped_prefix(folder: Path) -> bytes:
    """How mappings spell the ELF folder: in full, and not in a way that perf would read into."""
    prefix = os.path.join(os.path.abspath(folder), "")
    if (prefix + "jitted-").startswith(SPECIAL):
        prefix = prefix.replace("/tmp/", "/tmp/./", 1)
    return os.fsencode(prefix)
