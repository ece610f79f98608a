"""`jitinject record` as an operator meets it: what runs already, what goes wrong, what is left."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.judges import PERFS, need, run
from tests.harness.recording import RECORD, kinds, record, running, share_of
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")

PIPES = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
NATIVE = """
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static double spent(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
#define BURN(seconds) for (double end = spent() + seconds; spent() < end;) \\
    for (volatile int i = 0; i < 20000; i++);
void scramble(void) { BURN(0.5) }
void *in_task(void *seconds) { BURN(*(double *)seconds) return 0; }
void in_main(void) { BURN(1) }
int main(int count, char **words) {
    if (!strcmp(words[1], "load")) {
        void (*work)(void) = dlsym(dlopen(words[2], RTLD_NOW), "scramble");
        work();
        return system(words[3]);
    }
    in_main();
    for (double seconds = atof(words[1]), all = 0; all < 1; all += seconds) {
        pthread_t thread;
        pthread_create(&thread, 0, in_task, &seconds);
        pthread_join(thread, 0);
    }
}
"""


@pytest.fixture
def native(tmp_path):
    (tmp_path / "native.c").write_text(NATIVE)
    for words in (["-o", "native"], ["-shared", "-fPIC", "-o", "libwork.so"]):
        workloads.call("cc", "-pthread", "native.c", *words, "-ldl", cwd=tmp_path)
    return tmp_path / "native"


def seconds_in(folded, part):
    lines = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    return sum(int(weight) for stack, weight in lines if re.search(part, stack)) / 1e9


def test_threads_of_two_milliseconds_get_their_share(tmp_path, native):
    cli("record", "--flamegraph", "out.folded", native, "0.002", cwd=tmp_path)
    seconds = [seconds_in(tmp_path / "out.folded", name) for name in ("in_main", "in_task")]
    assert seconds == pytest.approx([1, 1], rel=0.35)


def test_time_that_no_sample_saw_has_a_heading_of_its_own(tmp_path, native):
    done = cli("record", "-F", "99", "--flamegraph", "out.folded", native, "0.001", cwd=tmp_path)
    assert seconds_in(tmp_path / "out.folded", "in_task|not sampled") > 0.9
    assert re.search(rb"Outside the program.*[%] .not sampled.|% of the running time", done.stderr)
    for perf in PERFS:
        assert b"[not sampled]" in run(perf, "script", "-i", tmp_path / "perf.jit.data", "-Fcomm")


@pytest.mark.parametrize("fate", ["rm libwork.so", "cat native > libwork.so"])
def test_a_library_keeps_its_names_whatever_becomes_of_it(tmp_path, native, fate):
    words = ["--flamegraph", "out.folded", native, "load", tmp_path / "libwork.so"]
    cli("record", "--no-cache", *words, f"kill -9 $PPID; {fate}", cwd=tmp_path, code=137)
    assert seconds_in(tmp_path / "out.folded", "main;scramble") > 0.4


def test_a_closed_terminal_ends_the_recording_which_is_then_drawn(tmp_path):
    command = ["sh", "-c", 'echo $$; exec "$@"', "sh", *workloads.program("php", tmp_path, 60)]
    ours, its = pty.openpty()
    words = ["setsid", "--ctty", "--wait", *RECORD, "--flamegraph", "page.html", *command]
    with subprocess.Popen(words, cwd=tmp_path, stdin=its, stdout=its, stderr=its) as recorder:
        os.close(its)
        with open(ours, "rb", buffering=0) as terminal:
            workloads.call(*until_worked(int(terminal.readline()), 0.3))
    assert recorder.returncode == 128 + signal.SIGHUP and (tmp_path / "page.html").exists()
    assert not json.loads(cli("inspect", "--json", cwd=tmp_path).stdout)["unfinished"]


def test_a_full_disk_ends_the_recording_and_not_the_program(as_root, tmp_path):
    (tmp_path / "small").mkdir()
    mounted = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=400k none small && "$@"', "sh"]
    words = ["-F", "999", "--no-compression-level", "-o", "small/perf.data"]
    command = ["sh", "-c", '"$@" && touch finished', "sh", *workloads.program("php", tmp_path, 1)]
    words = [*mounted, *RECORD, *words, "--flamegraph", "out.folded", *command]
    environment = {**os.environ, "JITDUMPDIR": str(tmp_path)}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True)
    assert b"No space left" in done.stderr and (tmp_path / "finished").exists()
    assert seconds_in(tmp_path / "out.folded", "") > 0


def test_a_second_record_of_the_same_name_is_refused(tmp_path):
    with subprocess.Popen([*RECORD, "sh", "-c", "echo; read _"], cwd=tmp_path, **PIPES) as first:
        first.stdout.readline()
        assert b"another `jitinject record`" in cli("record", "true", cwd=tmp_path, code=1).stderr
        cli("record", "-o", "other.data", "true", cwd=tmp_path)
        first.communicate(b"\n")
    assert first.returncode == 0


def test_an_error_gives_its_reason_also_when_quiet(tmp_path):
    assert b"no-such" in cli("record", "-q", "-e", "no-such", "true", cwd=tmp_path, code=1).stderr
    assert b"(/proc)" in cli("record", "-q", "true", cwd="/proc", code=1).stderr


def test_lost_samples_are_told_by_every_command(tmp_path):
    busy = [sys.executable, "-S", "-c", "print(flush=True)\nwhile True: pass"]
    words = [*RECORD, "--json", "-F", "999", "-m", "512K", "sh", "-c", 'echo $$; exec "$@"', "sh"]
    with subprocess.Popen([*words, *busy], cwd=tmp_path, **PIPES) as recorder:
        pid = int(recorder.stdout.readline())
        recorder.stdout.readline()
        (perf,) = (one for one in psutil.Process(recorder.pid).children() if one.name() == "perf")
        for action in (perf.suspend, perf.resume):
            action()
            workloads.call(*until_worked(pid, 0.4))
        os.kill(pid, signal.SIGKILL)
        assert "lost-samples" in kinds(json.loads(recorder.stdout.read()))
    for command in (["inspect"], ["flamegraph"]):
        assert b"perf lost" in cli(*command, cwd=tmp_path).stderr
    cli("--strict", cwd=tmp_path, code=1)


def test_a_duration_ends_the_recording_and_the_command_goes_on(tmp_path):
    script = "until [ -e perf.jit.data ]; do sleep 0.05; done; exit 7"
    done = cli("record", "--duration", "0.3", "sh", "-c", script, cwd=tmp_path, code=7)
    assert b"was to end" not in done.stderr


def test_the_descendants_of_a_process_are_recorded_and_named(tmp_path):
    java = workloads.program("jvm", tmp_path, 60)
    with subprocess.Popen(["sh", "-c", '"$@" & echo $!; wait', "sh", *java], **PIPES) as master:
        worker = int(master.stdout.readline())
        try:
            workloads.call(*until_worked(worker, 0.7))
            done = cli("record", "-p", master.pid, *until_worked(worker, 0.4), cwd=tmp_path)
        finally:
            os.kill(worker, signal.SIGKILL)
    assert f"descendants {worker} (java)".encode() in done.stderr
    assert share_of(tmp_path, "Hot.spin") > 25


@pytest.mark.parametrize(("runtime", "hot"), [("jvm", "Hot.spin"), ("dotnet", "Hot::Fib")])
def test_a_running_process_is_switched_on_and_off_again(tmp_path, runtime, hot):
    (shared := tmp_path / "shared").mkdir()
    environment = {**os.environ, "JITDUMPDIR": str(shared)}
    with running(workloads.program(runtime, tmp_path, 60), 0.7) as process:
        for _ in range(2):
            words = ["-p", process.pid, *until_worked(process.pid, 0.7)]
            record(tmp_path, *words, env=environment)
            assert share_of(tmp_path, hot) > 10
            assert not [*shared.iterdir(), *Path("/tmp").glob(f"*-{process.pid}.[dm]*p")]
    for dumps in ("perf.data.dumps", "perf.data.old.dumps"):
        assert (tmp_path / dumps / f"jit-{process.pid}.dump").exists()


def test_the_last_of_two_records_switches_a_jvm_off(tmp_path):
    with running(workloads.program("jvm", tmp_path, 60), 0.7) as java:
        words = [*RECORD, "-o", "long.data", "-p", str(java.pid), "sh", "-c", "echo; read _"]
        with subprocess.Popen(words, cwd=tmp_path, **PIPES) as longer:
            longer.stdout.readline()
            (dump,) = (
                one.path for one in psutil.Process(java.pid).open_files() if ".dump" in one.path
            )
            record(tmp_path, "-p", java.pid, *until_worked(java.pid, 0.3))
            assert os.path.exists(dump) and share_of(tmp_path, "Hot.spin") > 25
            longer.communicate(b"\n")
        assert not os.path.exists(os.path.dirname(dump))


def test_only_the_outputs_are_left(tmp_path):
    work, temporary = tmp_path / "work", tmp_path / "temporary"
    for folder in (work, temporary):
        folder.mkdir()
    programs = (workloads.program(one, tmp_path, 0.1) for one in ("node", "jvm", "dotnet", "julia"))
    environment = {**os.environ, "TMPDIR": str(temporary), "JITDUMPDIR": str(temporary)}
    script = "; ".join(map(" ".join, programs))
    cli("record", "--flamegraph", "page.html", "sh", "-c", script, cwd=work, env=environment)
    outputs = {"perf.data", "perf.data.dumps", "perf.jit.data", "perf.jit.data.elf", "page.html"}
    assert set(os.listdir(work)) == outputs and len(list(work.glob("*.dumps/*.dump"))) == 4
    assert not [path for path in temporary.rglob("*") if path.is_file() or "jitinject" in path.name]


def test_a_jvm_that_starts_after_the_recording_writes_nothing(tmp_path):
    script = 'until [ -e perf.jit.data ]; do sleep 0.05; done; rmdir jitinject-dumps-*; "$@"'
    words = ["--duration", "0.1", "sh", "-c", script, "sh", need("java"), "-version"]
    done = cli("record", *words, cwd=tmp_path, env={**os.environ, "JITDUMPDIR": str(tmp_path)})
    assert b"jitinject agent" not in done.stderr and not list(tmp_path.rglob("*.dump"))


SERVER = """
import socket, sys, time
server = socket.create_server(("127.0.0.1", 0)) if sys.argv[1] == "tcp" else socket.socket(1)
if sys.argv[1] != "tcp":
    server.bind("socket")
    server.listen()
print(repr(server.getsockname()), flush=True)
with server.accept()[0]:
    while time.process_time() < 2: pass
sys.stdin.read()
"""


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_a_daemon_that_does_the_work_is_named(tmp_path, family):
    with subprocess.Popen([sys.executable, "-c", SERVER, family], cwd=tmp_path, **PIPES) as daemon:
        address = daemon.stdout.readline().decode().strip()
        client = f"import socket; s = socket.socket({1 + (family == 'tcp')}); s.connect({address})"
        done = cli("record", sys.executable, "-c", client + "; s.recv(1)", cwd=tmp_path)
    assert f"jitinject record -p {daemon.pid} ".encode() in done.stderr


def test_a_command_that_becomes_a_daemon_is_named(tmp_path):
    done = cli("record", "sh", "-c", "sleep 60 >&- 2>&- & echo $!", cwd=tmp_path)
    with suppress(ProcessLookupError):
        os.kill(int(done.stdout), signal.SIGKILL)
    assert b"jitinject record -p %d " % int(done.stdout) in done.stderr


@pytest.mark.parametrize("option", ["--threads", "--overwrite", "--max-size=1K", "-c1000000"])
def test_other_ways_of_recording_still_give_names(tmp_path, option):
    cli("record", "-g", option, *workloads.program("php", tmp_path, 0.3), cwd=tmp_path)
    assert "--max-size" in option or share_of(tmp_path, "$spin") > 25
    assert (tmp_path / "perf.jit.data").exists()
