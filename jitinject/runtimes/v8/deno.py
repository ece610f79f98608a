"""Deno, which embeds V8. Its dumps are like Node's in every way, and are taken for Node's."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from jitinject.runtimes import script_flags
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.v8 import node, node_launch
from jitinject.runtimes.v8.log_names import PRIVATE_FOLDER
from jitinject.support.report import Kind

FLAGS = "DENO_V8_FLAGS"
SWITCHES = ",".join(node_launch.SWITCHES.split())

_USERS_OWN_LOG = re.compile(r"(?:--v8-flags=\S*|^\S*)--(?:prof\b|log)")


def enable(launch: Launch) -> Launch:
    """Returns the launch with our switches. Deno writes its dump to the working folder."""
    is_deno = "deno" in launch.programs
    if not is_deno:
        return launch
    if not os.access(".", os.W_OK):
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "Deno writes its jitdump to the working folder, which you may not write to",
            "Only its native code will have names. Record from another folder.",
        )
    words = script_flags.words_for(launch, ["deno"])
    if users_own := script_flags.in_env_files(FLAGS, _env_files(words)):
        launch = launch.setting(**{FLAGS: users_own})  # ours would hide them
    flags = " ".join([launch.environment.get(FLAGS, ""), *words])
    if is_deno and launch.methods and not _USERS_OWN_LOG.search(flags):
        launch = _with_log(launch)
    return launch.adding(FLAGS, SWITCHES, separator=",")


def _env_files(words: list[str]) -> list[str]:
    named = (word.partition("=") for word in words)
    return [file or ".env" for flag, _, file in named if flag in ("--env-file", "--env")]


def _with_log(launch: Launch) -> Launch:
    """Adds the log, which holds source code, if there is a private folder for it."""
    folder = Path(PRIVATE_FOLDER).absolute()
    if re.search("[,%]", str(folder)):  # they have a meaning in the variable
        return launch
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        is_private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        if is_private and status.st_uid == os.geteuid():
            switches = [*node.LOG_SWITCHES.split(), f"--logfile={folder}/%t-v8.log"]
            return launch.adding(FLAGS, ",".join(switches), separator=",")
    return launch


RUNTIME = Runtime(
    name="Deno",
    switch=f"{FLAGS}={SWITCHES}",
    traces=re.compile(rb"/deno\n"),
    enable=enable,
    machinery=node.MACHINERY,
)
