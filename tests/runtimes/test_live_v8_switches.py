"""Deno, and a Node that is not read, run as they would without our switches."""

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
FAMILY = """
const { execArgv } = process;
new (require("worker_threads").Worker)("0", { eval: true, execArgv }).on("exit", () =>
  require("child_process").fork(`${__dirname}/seen.js`, { cwd: "/proc" }));
"""
FILES = {
    "seen.js": SEEN,
    "seen.ts": "console.log('gc' in globalThis, (await import('node:process')).execArgv);",
    "family.js": FAMILY,
    ".env": "export NODE_OPTIONS = '--title=mine'\nDENO_V8_FLAGS=--expose-gc # for a test\n",
    "package.json": json.dumps({"scripts": {"start": "node seen.js"}}),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    for dump in tmp_path.glob("jit-*.dump"):
        Path(f"/tmp/perf-{dump.stem.removeprefix('jit-')}.map").unlink(missing_ok=True)


def switched_on(words, methods=True):
    words = tuple(map(str, words))
    Path("dumps").mkdir(exist_ok=True)
    launch = Launch(
        words, os.environ, Path.cwd() / "dumps", Path.cwd(),
        methods=methods, programs=programs_behind(words), commands=commands_behind(words),
    )  # fmt: skip
    return deno.enable(node_launch.enable(launch))


def printed(words):
    return subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize(
    ("runtime", "flags", "has_dump"),
    [
        ("18", "seen.js", True),
        ("node", "family.js", True),
        ("node", "--jitless seen.js", True),
        ("node", "--freeze-flags-after-init seen.js", True),
        ("node", "--experimental-permission --allow-fs-read={}/* seen.js", False),
        ("node", "--env-file=.env seen.js", True),
        ("newest", "family.js", True),
        ("newest", "--permission seen.js", False),
        ("newest", "--run start", False),
        ("deno", "seen.ts", True),
        ("deno", "--v8-flags=--expose-gc seen.ts", True),
        ("deno", "--env-file seen.ts", True),
    ],
)
@pytest.mark.parametrize("methods", [False, True])
def test_the_program_sees_no_difference(tmp_path, runtime, flags, has_dump, methods):
    words = [*command(runtime), *flags.format(tmp_path).split()]
    plain = printed(words)
    launch = switched_on(words, methods)
    assert printed(launch.command) == plain and launch.environment == os.environ
    assert len(list(tmp_path.rglob("jit-*.dump"))) == has_dump and not list(tmp_path.glob("*.log"))
    assert any(tmp_path.glob("dumps/*v8.log")) == (has_dump and methods)
    assert [one.kind for one in launch.warnings] == ([] if has_dump else ["not-switched-on"])


@pytest.mark.parametrize("line", ["deno task start", "nice deno run seen.ts", "npm start"])
def test_a_command_that_only_starts_them_gets_a_warning_and_no_switch(line, monkeypatch):
    need("npm")
    monkeypatch.setenv("PATH", str(Path(need("deno")).parent), prepend=os.pathsep)
    launch = switched_on(line.split())
    assert launch.command == tuple(line.split()) and len(launch.warnings) == 1


def test_the_users_own_log_keeps_its_name(tmp_path):
    launch = switched_on([need("node"), "--prof", "seen.js"])
    printed(launch.command)
    (log,) = tmp_path.glob("*v8.log")
    assert not OUR_LOG_NAME.fullmatch(log.name) and b"\nprofiler," in log.read_bytes()


def test_a_snapshot_is_built_and_started_without_our_flags(can_record):
    Path("start.js").write_text("globalThis.word = 'kept'")
    Path("show.js").write_text("console.log(word)")
    launch = switched_on([need("node"), "--build-snapshot", "start.js"])
    printed(launch.command)
    start = [need("node"), "--snapshot-blob", "snapshot.blob", "show.js"]
    assert printed(start) == b"kept\n"
    done = cli("record", "-g", "--no-cache", "--", *start)
    assert done.stdout == b"kept\n" and b"cannot safely" in done.stderr
