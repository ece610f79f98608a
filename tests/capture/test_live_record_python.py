"""`jitinject record` on Python, whose frames it reads from outside."""

import json
import os
import re
import signal
import subprocess

import pytest

from fixtures import pythons, workloads
from tests.harness import recording
from tests.harness.checks import cli
from tests.harness.judges import PERFS, in_hotspots, need, perf_samples, run
from tests.harness.recording import heed_ctrl_c, interrupted, kinds, record, running, share_of
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


BURN = """\
import time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(2000))
"""


def drawn(folder, *words):
    """Patterns match the Python frames and markers, without files, such as `<module>;main;burn`."""
    frames = re.compile(r"(?:;py::|;(?=\[(?:stack|wait)))([^;:]+)")
    return recording.drawn(folder, *words, shortened=lambda one: ";".join(frames.findall(one)))


def recorded_script(folder, text, python="python3.13", options=()):
    (folder / "app.py").write_text(BURN + text)
    record(folder, *options, "--", need(python), "app.py")
    return drawn(folder)


@pytest.mark.parametrize("python", pythons.PYTHONS)
def test_every_version_has_whole_stacks_and_true_shares(tmp_path, python):
    """The hash is computed by code that loses its caller's frame, where the processor has AVX2."""
    command = [need(python), workloads.PROGRAMS / "kinds_of_work.py", 3]
    done = cli("record", "-F", "999", "--", *command, cwd=tmp_path)
    seconds = drawn(tmp_path)
    for name, share in json.loads(done.stdout).items():
        found = seconds(f"^<module>;main;{name}(;|$)")
        assert 100 * found / seconds("^<module>;main") == pytest.approx(share, abs=6)
    assert seconds("<genexpr>;.*<genexpr>") < 0.01


MANY_PLACES = """
import asyncio, os, sys, threading
def down(count): return down(count - 1) if count else burn(0.3)
def in_thread(): burn(0.3)
def in_child(): burn(0.3)
def größe(): yield burn(0.3)
async def inner(): burn(0.3)
async def outer(): await inner()
sys.setrecursionlimit(10_000)
down(3000)
(thread := threading.Thread(target=in_thread)).start()
thread.join()
list(größe())
asyncio.run(outer())
if not os.fork():
    in_child()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("python", pythons.PYTHONS)
def test_recursion_threads_generators_coroutines_and_forks(tmp_path, python):
    seconds = recorded_script(tmp_path, MANY_PLACES, python, ["-F", "249"])
    places = [
        "^<module>;(down;){3001}burn$",
        "^(Thread.)?_bootstrap;.*run;in_thread;burn$",
        "^<module>;größe;burn$",
        "^<module>;run;.*_run;outer;inner;burn$",
        "^<module>;in_child;burn$",
    ]
    assert [place for place in places if seconds(place) < 0.15] == []


def test_an_exec_and_a_subinterpreter(tmp_path):
    text = f"""
import os, sys, _interpreters
def before(): burn(0.4)
def hand_over(): _interpreters.exec(_interpreters.create(), {BURN!r} + "burn(0.4)")
if len(sys.argv) == 1:
    before()
    os.execv(sys.executable, [sys.executable, "app.py", "again"])
hand_over()
"""
    seconds = recorded_script(tmp_path, text)
    assert min(map(seconds, ["^<module>;before;burn", "hand_over;<module>;burn"])) > 0.25


def test_a_greenlet_has_its_own_frames_alone(tmp_path):
    text = """
from greenlet import greenlet
def ping():
    for _ in range(20): burn(0.02); second.switch()
def pong():
    while True: burn(0.01); first.switch()
first, second = greenlet(ping), greenlet(pong)
first.switch()
"""
    seconds = recorded_script(tmp_path, text)
    assert seconds("^p[io]ng;burn") > 0.45 and seconds("ping.*pong|pong.*ping") == 0


def test_code_at_an_address_that_is_reused_has_its_own_name(tmp_path):
    text = """
import gc
for number in range(6):
    names = {"burn": burn}
    exec(f"def made{number}(): burn(0.15)", names)
    names.popitem()[1]()
    gc.collect()
"""
    seconds = recorded_script(tmp_path, text)
    assert min(seconds(f"made{number};burn") for number in range(6)) > 0.08


def test_every_viewer_has_the_lines_of_all_frames(tmp_path):
    recorded_script(tmp_path, "def main():\n    burn(0.5)\nmain()\n")
    output, wanted = tmp_path / "perf.jit.data", ["app.py:4", "app.py:6", "app.py:7"]
    for samples in in_hotspots(output):
        lines = (" ".join(frame.line for frame in one.frames) for one in samples)
        stacks = [re.findall(r"app\.py:\d+", one) for one in lines]
        assert stacks.count(wanted) > len(stacks) / 2
    words = ["--stdio", "-q", "--no-children", "--sort", "comm", "-g", "folded,0,callee,srcline"]
    for perf, style in zip(PERFS, ([], ["--addr2line-style", "addr2line"]), strict=True):
        printed = run(perf, "report", "-i", output, *words, *style).decode().splitlines()
        assert wanted in [re.findall(r"app\.py:\d+", one) for one in printed]


def test_without_its_frames_a_recording_says_what_it_lacks(tmp_path):
    recorded_script(tmp_path, "burn(0.2)")
    found = json.loads(cli("inspect", "--json", cwd=tmp_path).stdout)
    assert found["samples"] / 2 < found["read_samples"] <= found["samples"]
    (tmp_path / "perf.data.dumps").rename(tmp_path / "elsewhere")
    assert kinds(json.loads(cli("--json", cwd=tmp_path).stdout)) == {"missing-dump"}
    assert drawn(tmp_path, "--dump", "elsewhere")("burn") > 0.1


WAITING = """
import sys, threading
def stuck(): threading.Event().wait()
def eager():
    while True: burn(1)
for target in (stuck, eager, eager): threading.Thread(target=target, daemon=True).start()
sys.stdin.read()
"""


@pytest.mark.parametrize("python", ["python3.10", "python3.11", "python3.14"])
def test_a_running_python_shows_where_it_waits_and_for_what(tmp_path, python):
    with running([need(python), "-c", BURN + WAITING], 0.3, stdin=subprocess.PIPE) as process:
        record(tmp_path, "--wall", "-p", process.pid, "--", *until_worked(process.pid, 1))
    seconds = drawn(tmp_path)
    assert seconds("stuck;(Event.)?wait;(Condition.)?wait$") > 0.9 and seconds("^<module>$") > 0.9
    assert seconds("eager;burn;.waiting for the GIL") > 0.5 and seconds("stuck.*GIL") == 0


@pytest.mark.parametrize("name", pythons.PROGRAMS)
def test_the_stacks_of_large_programs_reach_their_outermost_frame(tmp_path, name):
    need("py-spy")  # which is installed with their packages
    with pythons.under_load(name, tmp_path) as pid:
        record(tmp_path, "-F", "249", "--duration", "3", "-p", pid)
    seconds = drawn(tmp_path)
    assert seconds("^(_run_module_as_main|Thread._bootstrap|<module>)") > 0.95 * seconds(".") > 0


def test_an_unknown_version_is_told_and_gets_no_names(tmp_path):
    library = "const long Py_Version = 0x036300f0; char _PyRuntime[2000];\n"
    library += "void _PyEval_EvalFrameDefault(void) { for (volatile int i = 0; i < 1e9; i++); }\n"
    (tmp_path / "next.c").write_text(library + "int main(void) { _PyEval_EvalFrameDefault(); }")
    workloads.call("cc", "-rdynamic", "next.c", "-o", "next", cwd=tmp_path)
    done = cli("record", "./next", cwd=tmp_path)
    assert b"cannot read the frames of CPython" in done.stderr and b"3.15" in done.stderr
    assert drawn(tmp_path)(".") == 0


def test_a_python_in_a_container_is_read(as_root, tmp_path):
    (tmp_path / "inner").mkdir()
    steps = 'mount -t tmpfs none inner && cp /usr/bin/python3.11 inner/app && exec inner/app "$@"'
    inside = ["unshare", "-mpf", "sh", "-c", steps, "sh", "-c", BURN + "burn(0.5)"]
    record(tmp_path, "--", *inside)
    assert drawn(tmp_path)("^<module>;burn") > 0.35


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
    assert b"the frames that were read from memory" in done.stderr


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
    path = recorded("cpython", "0.3", options=options)
    _, report = rewritten(path)
    (notice,) = report.warnings
    assert notice.kind == "cut-stacks" and "--call-graph dwarf,65528" in notice.advice
    assert report.exact and report.jit_stack_samples is None
    assert kinds(json.loads(cli("inspect", "--json", path).stdout)) == {"cut-stacks"}


def test_a_copy_that_is_full_but_reaches_the_first_frame_is_not_cut(tmp_path):
    """Beyond a stack lie the environment, or another thread's memory, which fill any copy."""
    program = (
        "import threading as t\nfor _ in 'ab': t.Thread(target=sum, args=[range(10**7)]).start()"
    )
    large = {**os.environ, "LARGE": "x" * 100_000}
    command = [need("python3.13"), "-c", f"{program}\nsum(range(5 * 10**7))"]
    assert not kinds(record(tmp_path, "--", *command, env=large))


def test_ctrl_c_keeps_the_names(tmp_path):
    report = interrupted(tmp_path, workloads.program("cpython", tmp_path, 60), 0.7)
    assert share_of(tmp_path, "py::fib:") > 60 and not kinds(report)


def test_a_python_with_trampolines_is_named_by_its_dump_alone(tmp_path):
    python, *rest = workloads.program("cpython", tmp_path, 60)
    with running([python, "-X", "perf_jit", *rest], 0.3, preexec_fn=heed_ctrl_c) as process:
        record(tmp_path, "-p", process.pid, "--", *until_worked(process.pid, 0.3))
        process.send_signal(signal.SIGINT)  # it writes the end of its dump
        process.wait()
    cli(cwd=tmp_path)
    assert share_of(tmp_path, "py::spin:") > 90 and drawn(tmp_path)("spin.*spin") == 0


POOL = """
import multiprocessing, time
def crunch(_):
    end = time.thread_time() + 0.6
    while time.thread_time() < end:
        sum(range(3000))
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(crunch, [0])
"""


def test_workers_that_a_pool_terminates_keep_their_names(tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    record(tmp_path, "--", need("python3.13"), "pool.py")
    assert share_of(tmp_path, "py::crunch:") > 65
