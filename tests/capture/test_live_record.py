"""`jitinject record`."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from fixtures import workloads
from tests.harness.checks import cli, names_in
from tests.harness.judges import PERFS, in_hotspots, need, perf_samples
from tests.harness.recording import record
from tests.harness.worked import until_worked

HOT = {
    "jvm": "Hot.spin",
    "node": "JS:*spin",
    "cpython": "py::fib",
    "dotnet": "Hot::Fib",
    "php": "$spin",
    "erlang": "hot:fib/1",
    "wasmtime": "fib_two",
    "julia": "julia_fib",
}


def shows(folder, name):
    samples = perf_samples(folder / "perf.jit.data", stacks=True)
    return any(name in found for found in names_in(samples))


@pytest.mark.parametrize("runtime", workloads.RUNTIMES)
def test_a_runtime_needs_nothing_else(can_record, tmp_path, runtime):
    command = workloads.program(runtime, tmp_path, "0.5")
    report = record(tmp_path, "-F", "999", "--", *command)
    assert (tmp_path / "perf.data").exists() and shows(tmp_path, HOT[runtime])
    assert report["cached_binaries"] > 0


def test_children_are_switched_on_and_the_exit_code_and_output_are_theirs(can_record, tmp_path):
    node = workloads.program("node", tmp_path, "0.3")
    script = '"$@"; echo "said $OPENBLAS_NUM_THREADS."; exit 7'
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"}
    done = cli("record", "sh", "-c", script, "sh", *node, cwd=tmp_path, code=7, env=environment)
    assert done.stdout == b"said .\n" and shows(tmp_path, HOT["node"])


def test_ctrl_c_ends_the_recording_which_is_then_rewritten(can_record, tmp_path):
    php = ["sh", "-c", 'echo $$; exec "$@"', "sh", *workloads.program("php", tmp_path, 60)]
    with subprocess.Popen(
        [sys.executable, "-m", "jitinject", "record", "--", *php],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        workloads.call(*until_worked(int(process.stdout.readline()), 0.3))
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130 and shows(tmp_path, HOT["php"])


def test_a_running_jvm_gets_the_agent(can_record, tmp_path):
    with subprocess.Popen(workloads.program("jvm", tmp_path, 60)) as java:
        try:
            workloads.call(*until_worked(java.pid, 1))
            report = record(tmp_path, "-p", java.pid, "--", *until_worked(java.pid, 0.5))
        finally:
            java.kill()
    assert shows(tmp_path, HOT["jvm"]) and report["named_samples"] >= 0.99 * report["jit_samples"]


def test_each_piece_is_rewritten(can_record, tmp_path):
    node = workloads.program("node", tmp_path, "1.5")
    cli("record", "-o", "run.data", "--switch-output=1s", "--", *node, cwd=tmp_path)
    stamps = [piece.suffix for piece in tmp_path.glob("run.data.2*")]
    assert len(stamps) > 1 and all((tmp_path / f"run.jit.data{stamp}").exists() for stamp in stamps)


def only_on_path(folder, *programs):
    for program in programs:
        (folder / program).symlink_to(need(program))
    return {**os.environ, "PATH": str(folder), "CC": ""}


def test_a_missing_perf_or_compiler_gets_its_remedy(tmp_path):
    said = cli("record", "--", "java", code=1, env=only_on_path(tmp_path, "java"), cwd=tmp_path)
    assert b"apt install linux-perf" in said.stderr
    said = cli("record", "--", "java", code=1, env=only_on_path(tmp_path, "perf"), cwd=tmp_path)
    assert b"apt install gcc" in said.stderr


@pytest.mark.parametrize(("failures", "code"), [(2, 0), (3, 1)])
def test_a_perf_that_gives_up_without_a_word_is_tried_again(can_record, tmp_path, failures, code):
    (script := tmp_path / "perf").write_text(f"""#!/bin/sh
        case "$*" in *"read line"*) echo >>tries; [ $(wc -l <tries) -gt {failures} ] || exit 9; esac
        exec {need("perf")} "$@"
    """)
    script.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = cli("record", "--", "true", cwd=tmp_path, code=code, env=environment).stderr
    assert (b"gives no reason: exit code 9" in said) == bool(code)
    assert (tmp_path / "perf.data").exists() != bool(code)


def test_who_leaves_the_kernel_out_is_not_told_that_it_is_forbidden(can_record, tmp_path):
    assert b"kernel" not in cli("record", "-e", "cpu-clock:u", "--", "true", cwd=tmp_path).stderr


def test_a_failed_perf_does_not_pass_an_old_recording_off_as_new(can_record, tmp_path):
    (tmp_path / "perf.data").write_bytes(b"old")
    said = cli("record", "--no-such-option", "--", "true", cwd=tmp_path, code=1)
    assert b"perf wrote no recording" in said.stderr


CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c"]
ON_A_TMPFS = 'mount -t tmpfs own "$0" && cp "$1" "$0/app" && cd "$0" && shift && exec ./app "$@"'


def test_a_container_that_lives_for_a_second_keeps_its_names(as_root, tmp_path):
    (tmp_path / "mnt").mkdir()
    node = workloads.program("node", tmp_path, "1")
    report = record(tmp_path, "--", *CONTAINER, ON_A_TMPFS, tmp_path / "mnt", *node)
    assert not list((tmp_path / "mnt").iterdir()) and not report["warnings"]
    assert report["only_cached_binaries"] == 1  # `app`; its libraries are the host's

    output, cache = tmp_path / "perf.jit.data", report["cache_dir"]
    views = [perf_samples(output, perf, before=["--buildid-dir", cache]) for perf in PERFS]
    for samples in (*views, *in_hotspots(output, "--debug", cache)):
        in_app = [one.name for one in samples if one.frames[0].file.endswith("app")]
        assert sum("v8::" in name or "_ZN2v8" in name for name in in_app) > 2
        assert sum(HOT["node"] in one.name for one in samples) > len(samples) / 4


def in_own_tmp(folder, name):
    """A Node that is pid 1, and whose dump is copied out before its /mnt vanishes."""
    node = workloads.switched_on("node", workloads.program("node", folder, "0.5"), folder)
    (folder / name).mkdir()
    inner = 'mount -t tmpfs own /mnt && cd /mnt && unshare --pid --fork "$@"; cp jit-1.dump "$0"'
    return ["unshare", "--mount", "sh", "-c", inner, str(folder / name), *node]


def test_containers_that_each_had_a_jit_1_dump_get_their_own(as_root, tmp_path, rewritten):
    both = "; ".join(f"{shlex.join(in_own_tmp(tmp_path, name))} & :" for name in "ab") + "; wait"
    workloads.call(
        "perf",
        "record",
        "-o",
        "perf.data",
        "-N",
        "-k",
        "mono",
        "-g",
        "sh",
        "-c",
        both,
        cwd=tmp_path,
    )
    _, report = rewritten(tmp_path / "perf.data")
    assert [(notice.kind, notice.count) for notice in report.warnings] == [("missing-dump", 2)]

    _, report = rewritten(tmp_path / "perf.data", dumps=[tmp_path / "a", tmp_path / "b"])
    assert sorted(Path(one.dumps[0]).parent.name for one in report.processes) == ["a", "b"]
    assert report.exact and report.named_samples == report.jit_samples > 1000


@pytest.mark.alone
def test_a_live_containers_dump_is_read_through_its_root(as_root, tmp_path, rewritten):
    (tmp_path / "mnt").mkdir()
    php = workloads.switched_on("php", workloads.program("php", tmp_path, "60"), tmp_path)
    script = "mount -t tmpfs own mnt && cp -p hot.php mnt && cd mnt && mount --bind . /tmp"
    script += ' && echo && exec "$@"'
    words = ["unshare", "--kill-child", *CONTAINER[1:], script, "sh", *php[:-2], "hot.php", "60"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE) as container:
        try:
            container.stdout.readline()
            (inside,) = psutil.Process(container.pid).children()
            workloads.call(*until_worked(inside.pid, 0.3))
            options = ["-o", "perf.data", "-N", "-k", "mono", "-a"]
            workloads.call("perf", "record", *options, *until_worked(inside.pid, 0.3), cwd=tmp_path)
            _, report = rewritten(tmp_path / "perf.data")
        finally:
            container.kill()
    (app,) = [process for process in report.processes if process.pid == inside.pid]
    assert app.dumps[0].startswith(f"/proc/{app.pid}/root/")
    assert app.named_samples == app.jit_samples > 100


def test_300_processes_open_each_file_once_with_few_descriptors(as_root, tmp_path):
    php = workloads.switched_on("php", workloads.program("php", tmp_path, "0.01"), tmp_path)
    many = ["sh", "-c", 'for i in $(seq 300); do "$@"; done', "sh", *php]
    options = ["-o", "perf.data", "-N", "-B", "-k", "mono", "-g"]
    began = time.time()
    workloads.call("perf", "record", *options, "--", *many, cwd=tmp_path)
    traced = ["strace", "-f", "-y", "-e", "trace=open,openat,openat2", "-o", "trace"]
    limited = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", sys.executable, "-m", "jitinject"]
    report = json.loads(workloads.call(*traced, *limited, "--cache", "--json", cwd=tmp_path))
    workloads.gather(tmp_path / "perf.data", tmp_path, began)
    assert len([one for one in report["processes"] if one["named_samples"]]) >= 290

    lines = (tmp_path / "trace").read_text().splitlines()
    start = next(n for n, line in enumerate(lines) if '"perf.data"' in line)
    opened = re.findall(r"O_NOCTTY.*= \d+<(.*)>", "\n".join(lines[start:]))
    assert len(opened) > 300 and any("libc.so" in path for path in opened)
    assert len(set(opened)) == len(opened)
    assert not re.findall(r"\.dump\", (?!.*O_NOCTTY)", "\n".join(lines))


def test_a_rewrite_that_fails_does_not_cost_the_page(can_record, tmp_path):
    (tmp_path / "perf.jit.data.elf").mkdir()
    (tmp_path / "perf.jit.data.elf/jit-methods.so").write_text("someone else's")
    command = workloads.program("node", tmp_path, "0.3")
    words = ["--flamegraph", "stacks.folded", "--", *command]
    assert b"is in the way" in cli("record", *words, cwd=tmp_path, code=1).stderr
    assert not (tmp_path / "perf.jit.data").exists()
    assert "JS:spin" in (tmp_path / "stacks.folded").read_text()
