"""`jitinject record` for a user without privileges, and without a home."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fixtures import workloads
from tests.harness.judges import lacking
from tests.harness.recording import AS_NOBODY, NOBODY, RECORD, foretold, kinds, running, share_of

MAY_READ = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
"""Our Python may lie in root's home. This capability gives perf nothing."""


@pytest.fixture
def folder(as_root):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        lacking("perf_event_paranoid 2")
    with tempfile.TemporaryDirectory() as path:
        os.chown(path, NOBODY, NOBODY)
        yield Path(path)


def as_nobody(folder, *words, code=0):
    environment = {**os.environ, "HOME": "/nonexistent", "XDG_CACHE_HOME": ""}
    words = [*AS_NOBODY, *MAY_READ, *RECORD, *map(str, words)]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, timeout=300)
    assert done.returncode == code, done.stderr.decode()
    return done


def owned_by_root(folder):
    """perf opens only its user's recordings."""
    os.chown(folder / "perf.jit.data", 0, 0)
    return folder


@pytest.mark.parametrize(("runtime", "hot"), [("jvm", "Hot.spin"), ("php", "$spin")])
def test_it_works_and_says_that_the_kernel_is_left_out(folder, runtime, hot):
    done = as_nobody(folder, "--json", "--strict", "--", *workloads.program(runtime, folder, 0.5))
    assert "kernel frames are left out" in foretold(done.stderr)
    assert kinds(json.loads(done.stdout)) - {"unfinished-stacks"} == {"no-kernel"}
    assert share_of(owned_by_root(folder), hot) > 25


def test_copied_stacks_fit_into_the_memory_that_a_user_may_lock(folder):
    python, *rest = workloads.program("cpython", folder, 0.5)
    (folder / "python3").write_text(f'#!/bin/sh\nexec "{python}" "$@"\n')
    (folder / "python3").chmod(0o755)
    as_nobody(folder, "--", "./python3", *rest)
    assert share_of(owned_by_root(folder), "py::spin:") > 75


def test_the_whole_system_is_refused_with_the_remedy(folder):
    assert b"perf_event_paranoid=0" in as_nobody(folder, "-ag", "true", code=1).stderr


def test_another_users_process_is_refused(folder):
    with running(workloads.program("php", folder, 60), 0.1) as process:
        assert b"Another user's" in as_nobody(folder, "-p", process.pid, "true", code=1).stderr


def test_node_in_a_folder_that_it_cannot_write_keeps_its_output(folder):
    done = as_nobody("/", "-o", folder / "perf.data", shutil.which("node"), "-p", "6 * 7")
    assert done.stdout == b"42\n" and b"cannot read" not in done.stderr


def test_waits_are_refused_with_the_remedy_before_anything_is_started(folder):
    done = as_nobody(folder, "--wall", "touch", "started", code=1)
    assert b"perf_event_paranoid=1" in done.stderr and not list(folder.iterdir())
