"""The agent does no harm to a JVM: under sanitizers, on musl, on a full disk and over time."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fixtures import workloads
from fixtures.java_compiler import jdk
from jitinject.runtimes.jvm import tools as jvm_tools
from jitinject.runtimes.jvm.attach import load_agent
from tests.harness import java
from tests.harness.checks import cli
from tests.harness.judges import lacking, need, run
from tests.harness.recording import kinds, record, running, share_of
from tests.harness.truth import loads_in
from tests.harness.worked import until_worked

SANITIZERS = "-g -fsanitize=address,undefined -fno-sanitize-recover=all"
ODD_SMAP = (
    b"SMAP\r\nA.kt\r\nK\r\n*S K\r\n*F\r\n+ 1 \xed\xa0\x80\xc0\x80.kt\r\n/\r\n2\r\n"
    b"+\r\n*L\r\n#,:,\r\n"
    b"999999999999#1,999999999:1,999999999\r\n1#2,0:0,0\r\n1#7:1\r\n*\r\n*F\r\n+ 3 last"
)
STINGY_DISK = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* Is interrupted every other time, writes a few bytes otherwise, and has only so much ROOM. */
ssize_t writev(int fd, const struct iovec *parts, int count) {
    static int calls;
    while (!parts->iov_len) parts++;
    if (calls++ % 2) return errno = EINTR, -1;
    if (lseek(fd, 0, SEEK_CUR) > atol(getenv("ROOM"))) return errno = ENOSPC, -1;
    return write(fd, parts->iov_base, parts->iov_len < 1001 ? parts->iov_len : 1001);
}
"""
CHURN = """
import java.nio.file.*;
public class Churn extends ClassLoader {
    public static void main(String[] args) throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of("Wide.class"));
        for (int round = 1; round <= 1000; round++) {
            Class<?> wide = new Churn().defineClass("Wide", bytes, 0, bytes.length);
            ((Runnable) wide.getConstructor().newInstance()).run();
            if (round % 100 == 0) System.gc();
            if (round % 500 == 0) System.out.print(Files.readString(Path.of("/proc/self/statm")));
        }
    }
}
"""


def built_with(options, folder):
    """The agent, from a compiler that adds these options."""
    compiler = folder / "cc"
    compiler.write_text(f'#!/bin/sh\nexec {need("gcc")} {options} "$@"\n')
    compiler.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", str(compiler))
        return jvm_tools.build_agent(folder)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return built_with("-D_FORTIFY_SOURCE=2 -fstack-protector-all", tmp_path_factory.mktemp("agent"))


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The agent, and the environment that a JVM needs for it. A JVM handles SIGSEGV itself."""
    options = "detect_leaks=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0"
    runtime = run("gcc", "-print-file-name=libasan.so").decode().strip()
    environment = {**os.environ, "LD_PRELOAD": runtime, "ASAN_OPTIONS": options}
    return built_with(SANITIZERS, tmp_path_factory.mktemp("sanitized")), environment


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    arguments = java.trials(folder, 0.03)
    java.add_smap(folder, ODD_SMAP)
    return arguments


def lasting(trials, seconds):
    return [*trials[:-2], str(seconds), trials[-1]]


def dump_in(folder):
    (dump,) = folder.glob("jit-*.dump")
    return dump


def names_in(dump):
    return {load.name for load in loads_in(dump)}


@pytest.mark.parametrize("name", ["jdk8", "system", "jdk-newest"])
def test_the_sanitizers_find_nothing(sanitized, trials, tmp_path, name):
    agent, environment = sanitized
    command = [jdk(name), "-Xcheck:jni", f"-agentpath:{agent}={tmp_path}", *trials]
    done = subprocess.run(command, env=environment, capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    assert {"Interpreter", "Trials.spin"} <= names_in(dump_in(tmp_path))
    assert "\N{MATHEMATICAL FRAKTUR CAPITAL U}nusual".encode() in dump_in(tmp_path).read_bytes()


def test_the_sanitizers_find_nothing_after_attaching_twice(sanitized, trials, tmp_path):
    agent, environment = sanitized
    command = [jdk("system"), *lasting(trials, 60)]
    with running(command, 0.7, env=environment, stderr=subprocess.PIPE, cwd=tmp_path) as process:
        for _ in range(2):
            load_agent(process.pid, agent, tmp_path)
            assert "Trials.replacedOnStack" in names_in(dump_in(tmp_path))
            dump_in(tmp_path).unlink()
        assert process.poll() is None
        process.kill()
        assert process.stderr.read() == b""


def test_the_agent_loads_on_musl_and_on_an_old_glibc(agent):
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None) or lacking("musl")
    run(loader, "--list", agent)
    versions = run("objdump", "--dynamic-syms", agent).decode().split("GLIBC_2.")[1:]
    assert max(int(one.replace(".", ")").split(")")[0]) for one in versions) <= 17


@pytest.mark.parametrize("room", [10**9, 300_000, -1])
def test_short_writes_and_a_full_disk_cost_names_at_most(agent, trials, tmp_path, room):
    shim = tmp_path / "disk.so"
    run("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", shim, input=STINGY_DISK.encode())
    command = [jdk("system"), f"-agentpath:{agent}={tmp_path}", *lasting(trials, 0.01)]
    environment = {**os.environ, "LD_PRELOAD": str(shim), "ROOM": str(room)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stderr.count("No space left on device") == (room < 10**9)
    if room < 0:
        assert not list(tmp_path.glob("*.dump"))
    else:
        dump = dump_in(tmp_path)
        assert ("Trials.spin" in names_in(dump)) == (room == 10**9)
        assert json.loads(cli("inspect", "--json", dump).stdout)["damage"] == []


def test_a_jvm_survives_an_attach_under_a_limit_on_file_sizes(agent, trials, tmp_path):
    command = [need("prlimit"), "--fsize=100000", jdk("system"), *lasting(trials, 60)]
    with running(command, 0.4) as process:
        load_agent(process.pid, agent, tmp_path)
        workloads.call(*until_worked(process.pid, 0.5))
        assert process.poll() is None
    assert 0 < dump_in(tmp_path).stat().st_size <= 100_000


def test_record_attaches_by_a_threads_id_and_again_without_the_dump(can_record, trials, tmp_path):
    environment = {**os.environ, "JITDUMPDIR": str(tmp_path)}
    with running([jdk("system"), *lasting(trials, 60)], 0.4, stdout=subprocess.PIPE) as process:
        for task in (max(map(int, os.listdir(f"/proc/{process.pid}/task"))), process.pid):
            words = ["-F", "499", "-p", task, "--", *until_worked(process.pid, 0.2)]
            record(tmp_path, "--no-cache", *words, env=environment)
            assert share_of(tmp_path, "Trials.replacedOnStack") > 25
            assert not list(tmp_path.glob("**/jitinject-dumps-*"))
        process.kill()
        assert process.stdout.read() == b""  # no thread dump


def test_memory_does_not_grow_with_unloaded_classes(agent, tmp_path):
    """What still grows is the JVM's own: a word for each method that an agent has asked about."""
    methods = "".join(f"static int m{number}() {{ return 1; }}" for number in range(300))
    hot = "int sum; void add() { sum++; } public void run() { while (sum < 600) add(); }"
    (tmp_path / "Wide.java").write_text(f"public class Wide implements Runnable {{{methods}{hot}}}")
    (tmp_path / "Churn.java").write_text(CHURN)
    workloads.call("javac", "Wide.java", "Churn.java", cwd=tmp_path)
    steady = ["-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC", "-Xbatch"]
    steady += ["-XX:TieredStopAtLevel=1", f"-agentpath:{agent}={tmp_path}"]
    early, late = run("java", *steady, "Churn", cwd=tmp_path).splitlines()
    pages = int(late.split()[1]) - int(early.split()[1])
    assert pages * os.sysconf("SC_PAGESIZE") < 500 * 300 * 100


def test_an_unknown_layout_is_told_and_not_read(can_record, trials, tmp_path):
    agent = built_with("-DgHotSpotVMStructs=absent -DgHotSpotVMTypes=absent_too", tmp_path)
    command = [jdk("system"), f"-agentpath:{agent}={tmp_path}", "-XX:+PreserveFramePointer"]
    options = ["-q", "-N", "-k", "mono", "-z", "-F", "499", "--call-graph", "dwarf,16384"]
    run("perf", "record", *options, "-o", "perf.data", "--", *command, *trials, cwd=tmp_path)
    report = json.loads(cli("--methods", "--json", cwd=tmp_path).stdout)
    assert "does not know how the JVM" in json.dumps(report["warnings"])
    assert b"JVMM" not in dump_in(tmp_path).read_bytes() and share_of(tmp_path, "Trials.spin") > 0


def test_a_jvm_that_writes_an_archive_of_classes_still_runs(can_record, tmp_path):
    report = record(tmp_path, "--", "java", "-XX:ArchiveClassesAtExit=archive", "-version")
    assert (tmp_path / "archive").exists() and "not-switched-on" in kinds(report)
