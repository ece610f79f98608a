"""The flags with which V8 itself writes a dump and a log, for a command that we cannot read.

They go on that command's own line, and never into the environment: a child with another folder,
user or root could die of them.
"""

import os
import re
from collections.abc import Sequence

from jitinject.runtimes.runtime import Launch

V8_OF_NODE = {18: (10, 2), 20: (11, 3), 22: (12, 4), 24: (13, 6), 26: (14, 6)}
"""The versions that need none of this, since `heap/` reads them."""
FOR_A_DUMP = ("--perf-prof", "--interpreted-frames-native-stack", "--perf-basic-prof")
"""The last one writes a perf map, line by line: a signal loses the buffered end of the dump."""
FOR_A_LOG = ("--log-code", "--log-source-position", "--log-source-code")
"""They make V8's log say what was inlined, and hold each script as it was compiled."""

_FOLDERS = ("--perf-prof-path", "--perf-basic-prof-path")
_NAMELESS_LOG = ("--no-logfile-per-isolate", "--logfile=+")
"""Each of our flags opens a log. If that is no regular file, V8 prints it."""
_USERS_OWN_LOG = re.compile(r"--(prof|log([-_]\S+|file\S*)?|ll[-_]prof)(\s|,|$)")


def switches_for(launch: Launch, listed: str, own: Sequence[str]) -> list[str]:
    """`listed` has the flags that this V8 knows. Returns none if it has nowhere to write."""
    known, folder = set(listed.split()), launch.dump_dir
    can_choose = _FOLDERS[0] in known
    if re.search("[,%]", str(folder)) or not (can_choose or os.access(".", os.W_OK)):
        return []
    words = [one for one in FOR_A_DUMP if one in known]
    words += (f"{one}={folder}" for one in _FOLDERS if one in known)
    if not words or _USERS_OWN_LOG.search(" ".join(own)):
        return words
    if not launch.methods:
        return [*words, *_NAMELESS_LOG]
    return [*words, *(one for one in FOR_A_LOG if one in known), f"--logfile={folder}/%t-v8.log"]
