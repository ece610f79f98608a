"""`jitinject record` on Node: signals, Workers, and the files that it leaves."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from fixtures import workloads
from jitinject.runtimes.v8.switches import FOR_A_DUMP
from tests.harness.checks import cli
from tests.harness.judges import need
from tests.harness.recording import foretold, interrupted, kinds, record, running, share_of

pytestmark = pytest.mark.usefixtures("can_record")

WORKER = """
const threads = require("worker_threads");
if (threads.isMainThread) new threads.Worker(__filename, { execArgv: [...process.execArgv] });
else console.log(JSON.stringify(process.execArgv));
"""


def names(folder, pattern):
    return sorted(path.name for path in folder.glob(pattern))


def test_ctrl_c_loses_no_hot_code(tmp_path):
    report = interrupted(tmp_path, workloads.program("node", tmp_path, 60), 1)
    assert report["named_samples"] >= 0.99 * report["jit_samples"] > 0
    assert share_of(tmp_path, "spin /") > 50


@pytest.mark.parametrize("call_graph", ["fp", "dwarf,512"])
def test_a_worker_can_be_given_the_programs_flags(tmp_path, call_graph):
    (tmp_path / "app.js").write_text(WORKER)
    node = [need("node"), "--no-warnings", "app.js"]
    done = cli("record", "--call-graph", call_graph, "--", *node, cwd=tmp_path)
    assert json.loads(done.stdout) == ["--no-warnings"]
    assert not names(tmp_path, "*.log")


def test_a_node_that_is_not_read_is_said_beforehand_to_get_no_names(tmp_path):
    with running(workloads.program("node", tmp_path, 60), 0.2) as process:
        done = cli("record", "-g", "--json", "-p", process.pid, "--", "true", cwd=tmp_path)
    assert "node --perf-prof" in foretold(done.stderr)
    assert "not-switched-on" in kinds(json.loads(done.stdout))
    assert b"jitinject record" not in done.stderr


def test_the_map_of_an_earlier_process_with_its_pid_does_not_hide_that(tmp_path):
    with running(workloads.program("node", tmp_path, 60), 0.2) as process:
        stale = Path(f"/tmp/perf-{process.pid}.map")
        stale.write_text("7000 100 stale\n")
        os.utime(stale, (0, time.time() - 3600))
        done = cli("record", "-g", "--json", "-p", process.pid, "--", "true", cwd=tmp_path)
        stale.unlink()
    assert "node --perf-prof" in foretold(done.stderr)
    assert {"not-switched-on", "no-marker"} <= kinds(json.loads(done.stdout))


def test_dumps_are_gathered_and_listed_and_the_users_logs_stay(tmp_path):
    script = '"$0" --prof -e 1 && mkdir sub && cd sub && "$0" --perf-prof --perf-basic-prof -e 1'
    done = cli("record", "-g", "sh", "-c", script, need("node"), cwd=tmp_path)
    assert len(names(tmp_path, "**/*-v8.log")) == 2 and not names(tmp_path, "*.dumps/*.log")

    size = sum(path.stat().st_size for path in tmp_path.glob("perf.data.dumps/*"))
    (line,) = [one for one in done.stderr.decode().splitlines() if one.startswith("Dumps")]
    assert line.endswith(f"in {tmp_path}/perf.data.dumps") and "2 files" in line
    assert float(line.split()[6]) * 1e6 == pytest.approx(size, rel=0.1)
    assert b"--buildid-dir" not in done.stderr


@pytest.mark.parametrize("scope", [[], ["-a"]], ids=["command", "system"])
@pytest.mark.alone
def test_tidy_gathers_the_dumps_where_a_later_rewrite_finds_them(as_root, tmp_path, scope):
    (first := tmp_path / "first").mkdir()
    (first / "jit-1.dump").write_text("from before")
    node, *rest = workloads.program("node", tmp_path, 0.3)
    node = [node, *FOR_A_DUMP, *rest]
    report = record(first, "--tidy", *scope, "--", "sh", "-c", '"$@"; true', "sh", *node)
    (process,) = [one for one in report["processes"] if "perf.data.dumps" in one["dumps"][0]]
    pid = process["pid"]
    assert names(first, f"perf.data.dumps/*-{pid}.*") == [f"jit-{pid}.dump", f"perf-{pid}.map"]
    assert names(first, "jit-*") == ["jit-1.dump"] and not Path(f"/tmp/perf-{pid}.map").exists()

    moved = shutil.move(first, tmp_path / "moved")
    later = json.loads(cli("--json", "-i", moved / "perf.data", "--pid", pid, cwd=tmp_path).stdout)
    assert later["named_samples"] == process["named_samples"] > 100 and not kinds(later)


def test_tidy_leaves_what_a_living_process_writes(tmp_path):
    daemon = "process.stdout.write(`${process.pid}\\n`); setTimeout(() => {}, 60000)"
    script = '("$0" --perf-prof --perf-basic-prof -e "$1" 2>&1 &) | head -1'
    pid = int(
        cli("record", "--tidy", "sh", "-c", script, need("node"), daemon, cwd=tmp_path).stdout
    )
    try:
        assert (tmp_path / f"jit-{pid}.dump").exists() and Path(f"/tmp/perf-{pid}.map").exists()
    finally:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.alone
def test_tidy_leaves_the_dump_of_a_process_that_another_started(as_root, tmp_path):
    node = workloads.switched_on("node", workloads.program("node", tmp_path, 0.1), tmp_path)
    os.mkfifo(tmp_path / "turn")
    other = ["sh", "-c", 'read _ < turn; "$@"; echo > turn', "sh", *node]
    with subprocess.Popen(other, cwd=tmp_path):
        record(tmp_path, "--tidy", "-a", "sh", "-c", "echo > turn; read _ < turn")
    assert len(names(tmp_path, "jit-*.dump")) == len(names(tmp_path, "*-v8.log")) == 1
