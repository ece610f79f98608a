"""`jitinject record` on Python, whose functions show only in the stacks."""

import json
import os
import signal

import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.judges import need, perf_samples
from tests.harness.recording import (
    foretold,
    heed_ctrl_c,
    interrupted,
    kinds,
    record,
    running,
    share_of,
)
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_each_function_has_its_share_of_the_scripts_own_clock(tmp_path):
    """It runs long enough for the import of numpy, whose stacks are deeper, not to matter."""
    command = workloads.program("cpython", tmp_path, 6, source="shares.py")
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    done = cli("record", "--", *command, cwd=tmp_path, env=environment)
    for name, share in json.loads(done.stdout).items():
        assert share_of(tmp_path, f"py::{name}:") == pytest.approx(share, abs=2)
    assert share_of(tmp_path, "py::<module>:") >= share_of(tmp_path, "py::main:")

    samples = len(perf_samples(tmp_path / "perf.jit.data"))
    assert (tmp_path / "perf.data").stat().st_size < 8192 * samples
    assert b"copied stacks were cut" not in done.stderr and b"Named 0 of" not in done.stderr
    assert b"samples have a JIT frame in the stack" in done.stderr


@pytest.mark.parametrize("behind", ["shebang", "shell script", "uv"])
def test_python_is_seen_behind_what_starts_it(tmp_path, behind):
    python, script = workloads.program("cpython", tmp_path)
    text = f"#!/usr/bin/env {python}\n{(tmp_path / script).read_text()}"
    command = [executable(tmp_path / "app", text)]
    if behind == "shell script":
        command = [executable(tmp_path / "start", '#!/bin/sh\nset -e\nX=1 nice ./app "$@"\n')]
    elif behind == "uv":
        command = [need("uv"), "run", "--offline", "--no-project", "--python", python, script]
    report = record(tmp_path, "--", *command, 1, env={**os.environ, "UV_NO_CACHE": "1"})
    assert share_of(tmp_path, "py::spin:") > 75
    # uv's own stacks are longer than a copy.
    assert kinds(report) <= ({"cut-stacks"} if behind == "uv" else set())


def test_a_python_that_cannot_be_foreseen_has_its_callers(tmp_path):
    hidden = ["sh", "-c", '"$@"', "sh", *workloads.program("cpython", tmp_path, 1)]
    assert not kinds(record(tmp_path, "--", *hidden))
    assert share_of(tmp_path, "py::spin:") > 75


def test_cut_stacks_are_a_warning_of_any_rewrite_and_of_inspect(recorded, rewritten):
    options = ("-k", "mono", "-F", "499", "--call-graph", "dwarf,1024")
    recording = recorded("cpython", "0.3", options=options)
    _, report = rewritten(recording)
    (notice,) = report.warnings
    assert notice.kind == "cut-stacks" and "--call-graph dwarf,65528" in notice.advice
    assert report.exact and report.jit_stack_samples is None
    assert kinds(json.loads(cli("inspect", "--json", recording).stdout)) == {"cut-stacks"}


def test_a_copy_that_is_full_but_reaches_the_first_frame_is_not_cut(tmp_path):
    """Beyond a stack lie the environment, or another thread's memory, which fill any copy."""
    program = (
        "import threading as t\nfor _ in 'ab': t.Thread(target=sum, args=[range(10**7)]).start()"
    )
    large = {**os.environ, "LARGE": "x" * 100_000}
    command = [need("python3.13"), "-c", f"{program}\nsum(range(5 * 10**7))"]
    assert not kinds(record(tmp_path, "--", *command, env=large))


def test_ctrl_c_lets_python_write_the_end_of_its_dump(tmp_path):
    report = interrupted(tmp_path, workloads.program("cpython", tmp_path, 60), 0.7)
    assert share_of(tmp_path, "py::fib:") > 60 and not kinds(report)


def test_attaching_chooses_copied_stacks_too(tmp_path):
    python, *rest = workloads.program("cpython", tmp_path, 60)
    with running([python, "-X", "perf_jit", *rest], 0.3, preexec_fn=heed_ctrl_c) as process:
        record(tmp_path, "-p", process.pid, "--", *until_worked(process.pid, 0.3))
        process.send_signal(signal.SIGINT)  # it writes the end of its dump
        process.wait()
    cli(cwd=tmp_path)
    assert share_of(tmp_path, "py::spin:") > 90


@pytest.mark.parametrize("attached", [False, True])
def test_an_old_python_is_said_beforehand_to_get_no_names(tmp_path, attached):
    command = [need("python3.11"), *workloads.program("cpython", tmp_path)[1:]]
    if attached:
        with running([*command, "60"], 0.1) as process:
            done = cli("record", "-p", process.pid, "--", "true", cwd=tmp_path)
    else:
        done = cli("record", "--", *command, "0.1", cwd=tmp_path)
    assert "3.13" in foretold(done.stderr) and b"jitinject record" not in done.stderr


POOL = """
import multiprocessing, time
def warm(count):
    for number in range(count):
        exec(f"def f{number}(): pass\\nf{number}()", {})
def crunch(_):
    end = time.thread_time() + 0.6
    while time.thread_time() < end:
        sum(range(3000))
for count in (0, 5):  # so that the outcome does not depend on where one buffer ends
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(warm, [count])
        pool.map(crunch, [0])
"""


def test_workers_that_a_pool_terminates_keep_their_names(tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    record(tmp_path, "--", need("python3.13"), "pool.py")
    assert share_of(tmp_path, "py::crunch:") > 65
