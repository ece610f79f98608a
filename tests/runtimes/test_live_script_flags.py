"""Node and Deno run as they would without our switches, whatever flags the user gives them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from jitinject.capture.programs import commands_behind, programs_behind
from jitinject.runtimes.runtime import Launch
from jitinject.runtimes.v8 import deno, node_launch
from jitinject.runtimes.v8.log_names import OUR_LOG_NAME
from tests.harness.checks import cli
from tests.harness.judges import need
from tests.runtimes.test_live_v8_log import command

SEEN = """
console.log(JSON.stringify([
  process.execArgv, process.argv, Object.keys(require.cache), Object.keys(globalThis),
  process.eventNames(), process.umask(), require.main === module, process.getActiveResourcesInfo(),
  process.title, new Error().stack,
]));
"""
FILES = {
    "seen.js": SEEN,
    "seen.ts": "console.log('gc' in globalThis);",
    "one.test.js": "require('node:test')('passes', () => {});",
    "first.env": "NODE_OPTIONS=--title=overruled\n",
    ".env": "export NODE_OPTIONS = '--title=mine'\nDENO_V8_FLAGS=--expose-gc # for a test\n",
    "node.config.json": json.dumps({"nodeOptions": {"title": "mine"}}),
    "package.json": json.dumps({"scripts": {"start": 'node --env-file=".env" seen.js'}}),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    for dump in tmp_path.glob("jit-*.dump"):
        Path(f"/tmp/perf-{dump.stem.removeprefix('jit-')}.map").unlink(missing_ok=True)


def switched_on(words):
    words = tuple(map(str, words))
    launch = Launch(
        words, os.environ, Path.cwd(), Path.cwd(),
        methods=True, programs=programs_behind(words), commands=commands_behind(words),
    )  # fmt: skip
    return deno.enable(node_launch.enable(launch))


def printed(words, environment=None):
    return subprocess.run(words, env=environment, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize(
    ("runtime", "flags", "has_dump"),
    [
        ("node", "seen.js", True),
        ("node", "--jitless seen.js", True),
        ("node", "--freeze-flags-after-init seen.js", True),
        ("node", "--experimental-permission --allow-fs-read={}/* seen.js", True),
        ("node", "--env-file first.env --env-file=.env seen.js", True),
        ("newest", "seen.js", True),
        ("newest", "--permission seen.js", True),
        ("newest", "--experimental-default-config-file seen.js", False),
        ("newest", "--run start", False),
        ("deno", "--env-file seen.ts", True),
    ],
)
def test_the_program_sees_no_difference(tmp_path, runtime, flags, has_dump):
    words = [*command(runtime), *flags.format(tmp_path).split()]
    plain = printed(words)
    launch = switched_on(words)
    assert printed(launch.command, launch.environment) == plain
    assert any(tmp_path.glob("jit-*.dump")) == has_dump
    assert [one.kind for one in launch.warnings] == ([] if has_dump else ["not-switched-on"])


def test_only_the_owner_can_enter_the_folder_of_denos_logs(tmp_path):
    launch = switched_on([*command("deno"), "seen.ts"])
    printed(launch.command, launch.environment)
    (log,) = tmp_path.rglob("*v8.log")
    assert log.parent.stat().st_mode & 0o777 == 0o700 and log.parent != tmp_path


def test_a_report_of_coverage_has_no_script_of_ours():
    launch = switched_on([need("node"), "--test", "--experimental-test-coverage", "one.test.js"])
    report = printed(launch.command, launch.environment)
    assert b"one.test.js" in report and b".cjs" not in report


def test_the_users_own_log_keeps_its_name(tmp_path):
    launch = switched_on([need("node"), "--prof", "seen.js"])
    printed(launch.command, launch.environment)
    (log,) = tmp_path.glob("*v8.log")
    assert not OUR_LOG_NAME.fullmatch(log.name) and b"\nprofiler," in log.read_bytes()


def test_a_snapshot_is_built_and_started_without_our_flags(can_record):
    Path("start.js").write_text("globalThis.word = 'kept'")
    Path("show.js").write_text("console.log(word)")
    launch = switched_on([need("node"), "--build-snapshot", "start.js"])
    printed(launch.command, launch.environment)
    start = [need("node"), "--snapshot-blob", "snapshot.blob", "show.js"]
    assert printed(start) == b"kept\n"
    Path("run.sh").write_text(f"#!/bin/sh\nexec {' '.join(start)}\n")
    os.chmod("run.sh", 0o755)
    done = cli("record", "--no-cache", "--", "./run.sh")
    assert done.stdout == b"kept\n" and b"--snapshot-blob" in done.stderr
