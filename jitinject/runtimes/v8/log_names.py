"""Recognises the logs that V8 writes, one for each thread that runs JavaScript."""

import re

LOG_NAME = re.compile(r"isolate-0x[0-9a-f]+-(?P<pid>\d{1,10})-(?:\d+-)?v8\.log")
OUR_LOG_NAME = re.compile(r"isolate-0x[0-9a-f]+-(?P<pid>\d{1,10})-\d+-v8\.log")
"""The logs that `record` switches on have a time in their names. That tells them from the user's
own, and keeps a Worker from replacing the log of an earlier one that had the same address."""
PLAIN_LOG_NAME = "v8.log"
"""The name with `--no-logfile-per-isolate`."""
PRIVATE_FOLDER = "v8-logs"
"""Where recordings of format version 3 have Deno's logs."""
FIRST_WORD = b"v8-version,"
