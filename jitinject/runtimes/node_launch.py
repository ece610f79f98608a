"""Switches Node's jitdump and V8's log on, unless one of the user's own flags clashes with that."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jitinject.report import Kind
from jitinject.runtimes.runtime import Launch

PROGRAMS = ("node", "nodejs")
PACKAGE_MANAGERS = ("npm", "npx", "pnpm", "yarn")

OPTIONS = "NODE_OPTIONS"
SWITCHES = "--perf-prof --interpreted-frames-native-stack --perf-basic-prof"
"""The last one writes a perf map, line by line: a signal loses the buffered end of the dump."""
HIDE_FLAGS = Path(__file__).resolve().with_name("node_hide_flags.cjs")
SWITCH_LOG_ON = HIDE_FLAGS.with_name("node_log.cjs")

_SNAPSHOT = re.compile(
    r"--(?:build[-_]snapshot|snapshot[-_]blob|experimental[-_]sea[-_]config|build[-_]sea)\b"
)
"""A snapshot only starts with the V8 flags that it was built with."""
_SANDBOX = re.compile(r"--(?:permission|experimental[-_](?:permission|policy))\b")
"""With these, Node can refuse to start if it is to preload a script of ours."""


def enable(launch: Launch) -> Launch:
    """Returns the launch with our switches. Node writes its dump to the working folder."""
    if not os.access(".", os.W_OK):  # V8 would write its log to the program's standard output
        if launch.programs.isdisjoint(PROGRAMS):
            return launch
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "Node writes its jitdump to the working folder, which you may not write to",
            "Only its native code will have names. Record from another folder.",
        )
    flags = " ".join(_texts_with_flags(launch))
    if clash := _SNAPSHOT.search(flags):
        return _without_switches(launch, clash[0])
    may_preload = not _SANDBOX.search(flags)
    copies_stacks = (launch.call_graph or "").startswith("dwarf")
    if launch.program in PROGRAMS and copies_stacks and may_preload:
        # V8 maps part of the binary a second time, and perf's libdw then loses all of it.
        launch = launch.with_options("--no-short-builtin-calls", f"--require={HIDE_FLAGS}")
    if launch.methods and may_preload:
        launch = launch.adding(OPTIONS, f"--require={_quoted(_log_script(launch))}")
    return launch.adding(OPTIONS, SWITCHES)


def _without_switches(launch: Launch, flag: str) -> Launch:
    if "--perf-prof" in launch.environment.get(OPTIONS, ""):
        return launch
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"Node runs with {flag}, and a snapshot only works with the V8 flags that built it",
        "Only its native code will have names. For the others, build the snapshot and record it "
        f'with {OPTIONS}="{SWITCHES}".',
    )


def _texts_with_flags(launch: Launch) -> Iterator[str]:
    """Yields all texts in which the user may have given flags to Node."""
    yield launch.environment.get(OPTIONS, "")
    if launch.programs.isdisjoint((*PROGRAMS, *PACKAGE_MANAGERS)):
        return
    words = [word for command in (launch.command, *launch.commands) for word in command]
    yield from words
    if not launch.programs.isdisjoint(PACKAGE_MANAGERS) or "--run" in words:
        yield from _package_scripts(words)


def _package_scripts(words: list[str]) -> Iterator[str]:
    """Yields the scripts of package.json that the words name, and those that these name in turn."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        scripts = dict(json.loads(Path("package.json").read_bytes())["scripts"])
        pending = list(words)
        for word in pending:
            for name in (word, f"pre{word}", f"post{word}"):
                if script := scripts.pop(name, None):
                    pending += script.split()
                    yield script


def _log_script(launch: Launch) -> Path:
    """Returns a path that stays readable if a command of root's changes its user."""
    from jitinject.runtimes.jvm_tools import for_every_user  # a rewrite does not need it

    if all(one.stat().st_mode & 0o001 for one in SWITCH_LOG_ON.parents) or os.geteuid():
        return SWITCH_LOG_ON
    content = SWITCH_LOG_ON.read_bytes()
    copy = launch.tools_dir / f"{hashlib.sha256(content).hexdigest()[:16]}-{SWITCH_LOG_ON.name}"
    if not copy.exists() or copy.read_bytes() != content:
        copy.write_bytes(content)
    return for_every_user(copy)


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)) + '"'
