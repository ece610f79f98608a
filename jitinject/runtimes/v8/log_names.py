"""Recognises the logs that V8 writes, one for each thread that runs JavaScript."""

import re
from collections.abc import Collection
from pathlib import Path

LOG_NAME = re.compile(r"isolate-0x[0-9a-f]+-(?P<pid>\d{1,10})-(?:\d+-)?v8\.log")
OUR_LOG_NAME = re.compile(r"isolate-0x[0-9a-f]+-(?P<pid>\d{1,10})-\d+-v8\.log")
"""The logs that `record` switches on have a time in their names. That tells them from the user's
own, and keeps a Worker from replacing the log of an earlier one that had the same address."""
PLAIN_LOG_NAME = "v8.log"
"""The name with `--no-logfile-per-isolate`."""
PRIVATE_FOLDER = "v8-logs"
"""Where `record` has Deno write its logs, in the working folder."""
FIRST_WORD = b"v8-version,"

_IDLE_LINES = (b"v8-", b"new,", b"delete,", b"heap-")
"""All that is in a log which nobody asked for."""


def is_litter(path: Path, pids: Collection[int]) -> bool:
    """Whether a file is an idle log of one of these processes.

    Each of our switches makes V8 open a log, and `NODE_OPTIONS` takes no flag against that.
    """
    if not (named := LOG_NAME.fullmatch(path.name)) or int(named["pid"]) not in pids:
        return False
    with path.open("rb") as log:
        return all(line.startswith(_IDLE_LINES) or not line.endswith(b"\n") for line in log)
