"""Switches Node's jitdump and V8's log on, unless one of the user's own flags clashes with that."""

import hashlib
import os
import re
from pathlib import Path

from jitinject.runtimes import script_flags
from jitinject.runtimes.runtime import Launch
from jitinject.support.processes import text_of
from jitinject.support.report import Kind

PROGRAMS = ("node", "nodejs")

OPTIONS = "NODE_OPTIONS"
SWITCHES = "--perf-prof --interpreted-frames-native-stack --perf-basic-prof"
"""The last one writes a perf map, line by line: a signal loses the buffered end of the dump."""
SWITCH_LOG_ON = Path(__file__).resolve().with_name("node_log.cjs")

_SNAPSHOT = re.compile(
    r"--(?:build[-_]snapshot|snapshot[-_]blob|experimental[-_]sea[-_]config|build[-_]sea)\b"
)
"""A snapshot only starts with the V8 flags that it was built with."""
_NO_PRELOAD = re.compile(
    r"--(?:permission|experimental[-_](?:permission|policy|test[-_]coverage)|freeze[-_]flags)\b"
)
"""With these, a script of ours would keep Node from starting, or show in a report of coverage."""


def enable(launch: Launch) -> Launch:
    """Returns the launch with our switches. Node writes its dump to the working folder."""
    if launch.is_unwound:
        return launch
    if not os.access(".", os.W_OK):  # V8 would write its log to the program's standard output
        if launch.programs.isdisjoint(PROGRAMS):
            return launch
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "Node writes its jitdump to the working folder, which you may not write to",
            "Only its native code will have names. Record from another folder.",
        )
    words = script_flags.words_for(launch, (*PROGRAMS, *script_flags.PACKAGE_MANAGERS))
    if OPTIONS not in launch.environment:  # setting it would hide the options in files
        env_files = list(script_flags.values_of("--env-file(-if-exists)?", words))
        from_files = script_flags.in_env_files(OPTIONS, env_files)
        is_only_node = launch.program in PROGRAMS and "--run" not in words
        if _has_configured_options(words) or (from_files and not is_only_node):
            return _with_options_in_a_file(launch)
        if from_files:
            launch = launch.setting(**{OPTIONS: from_files})
    flags = " ".join([launch.environment.get(OPTIONS, ""), *words])
    if clash := _SNAPSHOT.search(flags):
        return _with_snapshot(launch, clash[0])
    if launch.methods and not _NO_PRELOAD.search(flags):
        launch = launch.adding(OPTIONS, f"--require={_quoted(_log_script(launch))}")
    return launch.adding(OPTIONS, SWITCHES)


def _with_snapshot(launch: Launch, flag: str) -> Launch:
    if "--perf-prof" in launch.environment.get(OPTIONS, ""):
        return launch
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"Node runs with {flag}, and a snapshot only works with the V8 flags that built it",
        "Only its native code will have names. For the others, build the snapshot and record it "
        f'with {OPTIONS}="{SWITCHES}".',
    )


def _with_options_in_a_file(launch: Launch) -> Launch:
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"Node takes options from a file, which it would ignore if {OPTIONS} held our switches",
        f"Only its native code will have names. For the others, put your options into {OPTIONS}.",
    )


def _has_configured_options(words: list[str]) -> bool:
    files = list(script_flags.values_of("--(experimental-)?config-file", words))
    if files or "--experimental-default-config-file" in words:
        files.append("node.config.json")
    return any('"nodeOptions"' in text_of(file) for file in files)


def _log_script(launch: Launch) -> Path:
    """Returns a path that stays readable if a command of root's changes its user."""
    from jitinject.runtimes.jvm.tools import for_every_user  # a rewrite does not need it

    if all(one.stat().st_mode & 0o001 for one in SWITCH_LOG_ON.parents) or os.geteuid():
        return SWITCH_LOG_ON
    content = SWITCH_LOG_ON.read_bytes()
    copy = launch.tools_dir / f"{hashlib.sha256(content).hexdigest()[:16]}-{SWITCH_LOG_ON.name}"
    if not copy.exists() or copy.read_bytes() != content:
        copy.write_bytes(content)
    return for_every_user(copy)


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)) + '"'
