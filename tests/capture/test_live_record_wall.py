"""`jitinject record --wall`: perf finds each second of a program under the method that spent it."""

import json
import os
import re
import subprocess
from collections import Counter

import psutil
import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.judges import PERFS, need, run
from tests.harness.recording import RECORD, kinds, record

pytestmark = pytest.mark.usefixtures("can_record")

# Each program prints how long its three methods took, since a busy machine makes that more than a
# second. The lock's holder lets go a second after the main thread has begun to wait.
JAVA = """
public class Three {
    static final Object lock = new Object();
    static volatile boolean held;
    static volatile long sink;

    static void computeSome() {
        long end = System.nanoTime() + 1_000_000_000L;
        while (System.nanoTime() < end) for (int i = 0; i < 10_000; i++) sink += i;
    }
    static void sleepSome() throws Exception { Thread.sleep(1000); }
    static void lockSome() { synchronized (lock) { sink++; } }

    public static void main(String[] arguments) throws Exception {
        Thread main = Thread.currentThread();
        new Thread(() -> {
            synchronized (lock) {
                held = true;
                try {
                    while (main.getState() != Thread.State.BLOCKED) Thread.sleep(10);
                    Thread.sleep(1000);
                } catch (InterruptedException e) {}
            }
        }).start();
        while (!held) Thread.sleep(1);
        long t0 = System.nanoTime(); computeSome();
        long t1 = System.nanoTime(); sleepSome();
        long t2 = System.nanoTime(); lockSome();
        long t3 = System.nanoTime();
        System.out.println((t1 - t0) / 1e9 + " " + (t2 - t1) / 1e9 + " " + (t3 - t2) / 1e9);
    }
}
"""
NODE = """
const { Worker } = require("worker_threads");
const lock = new Int32Array(new SharedArrayBuffer(8));
function computeSome() {
  let sum = 0;
  for (const end = Date.now() + 1000; Date.now() < end; ) for (let i = 0; i < 1e4; i++) sum += i;
  return sum;
}
function sleepSome() { require("child_process").execFileSync("sleep", ["1"]); }
function lockSome() { Atomics.store(lock, 1, 1); Atomics.notify(lock, 1); Atomics.wait(lock, 0, 0); }
const holder = `const lock = require("worker_threads").workerData;
  Atomics.wait(lock, 1, 0); Atomics.wait(lock, 1, 1, 1000);
  Atomics.store(lock, 0, 1); Atomics.notify(lock, 0);`;
new Worker(holder, { eval: true, workerData: lock }).on("online", () => {
  const seconds = [computeSome, sleepSome, lockSome].map((method) => {
    const start = performance.now();
    method();
    return (performance.now() - start) / 1000;
  });
  console.log(seconds.join(" "));
});
"""  # noqa: E501
PYTHON = """
import threading, time
lock = threading.Lock()
def computeSome():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        sum(range(1000))
def sleepSome():
    time.sleep(1)
def lockSome():
    threading.Timer(1, lock.release).start()
    lock.acquire()
lock.acquire()
for method in (computeSome, sleepSome, lockSome):
    start = time.monotonic()
    method()
    print(time.monotonic() - start)
"""
METHODS = ("computeSome", "sleepSome", "lockSome")


def program(runtime, folder):
    if runtime == "java":
        (folder / "Three.java").write_text(JAVA)
        workloads.call(need("javac"), "Three.java", cwd=folder)
        return [need("java"), "Three"]
    name, text = {"node": ("three.js", NODE), "python3.13": ("three.py", PYTHON)}[runtime]
    (folder / name).write_text(text)
    return [need(runtime), name]


def seconds_under(folder, names):
    """By perf: the sum of the periods of each event under each of the names."""
    fields = "period,event,ip,sym"
    text = run("perf", "script", "-i", folder / "perf.jit.data", "-F", fields, "--no-inline")
    seconds = Counter()
    for sample in text.decode(errors="replace").split("\n\n"):
        if head := re.match(r"\s*(\d+) +([\w-]+)", sample):
            for name in names:
                seconds[name, head[2]] += int(head[1]) / 1e9 * (name in sample)
    return seconds


@pytest.mark.parametrize("runtime", ["java", "node", "python3.13"])
def test_computing_sleeping_and_a_lock_each_get_their_second(as_root, tmp_path, runtime):
    options = ["--wall", "--flamegraph", "out.folded"]
    done = cli("record", *options, "--", *program(runtime, tmp_path), cwd=tmp_path)
    seconds = seconds_under(tmp_path, METHODS)
    stacks = (tmp_path / "out.folded").read_text().splitlines()
    for method, truth in zip(METHODS, map(float, done.stdout.split()), strict=True):
        both = seconds[method, "cpu-clock"] + seconds[method, "context-switches"]
        assert truth >= 0.99 and both == pytest.approx(truth, rel=0.1), (method, seconds)
        drawn = sum(int(line.rpartition(" ")[2]) for line in stacks if method in line)
        assert drawn / 1e9 == pytest.approx(both)
    blocked = done.stderr.decode().partition("Where the program was blocked:")[2]
    for method in METHODS[1:]:
        assert seconds[method, "context-switches"] > 0.9 > 0.1 > seconds[method, "cpu-clock"]
        assert re.search(rf"^ +[01]\.\d\d s  \S*{method}", blocked, re.M), blocked


ASLEEP = """
import sys, threading, time
for _ in range(3):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
time.sleep(0.2)
print(flush=True)
open(sys.argv[1]).read()
sys.stdin.read()
"""


def test_attached_a_last_wait_counts_to_the_end_and_sleepers_for_all_the_time(as_root, tmp_path):
    workloads.call("mkfifo", tmp_path / "wake")
    command = [need("python3.13"), "-c", ASLEEP, tmp_path / "wake"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        python.stdout.readline()
        report = record(tmp_path, "--wall", "-p", python.pid, "sh", "-c", ": > wake; sleep 1.5")
    assert seconds_under(tmp_path, ["read"])["read", "context-switches"] > 1
    assert seconds_under(tmp_path, ["sleep"])["sleep", "context-switches"] > 3 * 1.5
    assert not kinds(report) & {"sleeping-threads", "unknown-waits"}


HUNG = """
public class Hung {
    static final Object first = new Object(), second = new Object();
    static void pause() { try { Thread.sleep(200); } catch (InterruptedException e) {} }
    static void transfer() { synchronized (first) { pause(); synchronized (second) {} } }
    static void audit() { synchronized (second) { pause(); synchronized (first) {} } }
    static void listen() { try { System.in.read(); } catch (Exception e) {} }
    static void doze() { try { Thread.sleep(600_000); } catch (InterruptedException e) {} }
    static void park() { while (true) java.util.concurrent.locks.LockSupport.park(); }
    static void select() { try { java.nio.channels.Selector.open().select(); } catch (Exception e) {} }
    public static void main(String[] arguments) {
        Runnable[] all = {Hung::transfer, Hung::audit, Hung::listen, Hung::doze, Hung::park, Hung::select};
        for (Runnable one : all) new Thread(one).start();
        for (int i = 0; i < 4; i++) pause();
        System.out.println();
    }
}
"""  # noqa: E501


def test_each_thread_of_a_hung_jvm_shows_where_for_all_the_time(as_root, tmp_path):
    (tmp_path / "Hung.java").write_text(HUNG)
    workloads.call(need("javac"), "Hung.java", cwd=tmp_path)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([need("java"), "-cp", tmp_path, "Hung"], **pipes) as java:
        try:
            java.stdout.readline()
            words = ["--wall", "--duration", "1", "--flamegraph", "page.html", "-p", java.pid]
            said = cli("record", *words, cwd=tmp_path).stderr.decode()
        finally:
            java.kill()
    names = [f"Hung.{one}" for one in ("transfer", "audit", "listen", "doze", "park", "select")]
    seconds = seconds_under(tmp_path, names)
    assert all(seconds[name, "context-switches"] > 0.95 for name in names), seconds
    assert all(name in said.partition("was blocked:")[2] for name in names[:2]), said


NAPS = """
import threading, time
threading.Thread(target=time.sleep, args=[3.5]).start()
for _ in range(80):
    time.sleep(0.05)
"""


@pytest.mark.parametrize("options", [[], ["--no-compression-level"]])
def test_each_piece_is_read_alone_and_has_the_wait_that_spans_it(as_root, tmp_path, options):
    command = [need("python3.13"), "-c", NAPS]
    said = cli("record", "--wall", "--switch-output=1s", *options, *command, cwd=tmp_path).stderr
    pieces = list(tmp_path.glob("perf.data.2*"))
    assert len(pieces) > 3
    for piece in pieces:
        for perf in PERFS:
            run(perf, "script", "-i", piece, "-G", "-F", "tid")
        assert (tmp_path / f"perf.jit.data{piece.suffix}").exists()
        assert piece.stat().st_size < 5e6
    assert b"never woke" not in said and b"found no dump" not in said
    for other in sorted(pieces)[:1] + sorted(pieces)[2:]:
        other.unlink()
    words = ["-i", sorted(pieces)[1], "-o", "out.folded", "--json"]
    assert not json.loads(cli("flamegraph", *words, cwd=tmp_path).stdout)["warnings"]
    stacks = [line.rsplit(" ", 1) for line in (tmp_path / "out.folded").read_text().splitlines()]
    assert sum(int(weight) for stack, weight in stacks if "sleep" in stack) > 1.7e9


PING_PONG = """
import os
there, back = os.pipe(), os.pipe()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
is_parent = os.fork()
for _ in range(40_000):
    os.write((there if is_parent else back)[1], b"x")
    os.read((back if is_parent else there)[0], 1)
"""


def test_very_many_switches_get_a_warning_and_only_some_a_stack(as_root, tmp_path):
    python = need("python3.13")
    done = cli("record", "--wall", "--json", python, "-c", PING_PONG, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert "many-switches" in kinds(report) and report["samples"] < 60_000


@pytest.mark.parametrize("option", ["-e cycles", "-C0", "--all-user"])
def test_an_option_that_contradicts_it_gets_one_line(tmp_path, option):
    done = cli("record", "--wall", *option.split(), "touch", "started", cwd=tmp_path, code=2)
    assert done.stderr.count(b"\n") == 1 and b"--wall does not go with --" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("victim", ["perf", "jitinject"])
def test_after_a_kill_the_waits_can_be_drawn_and_the_program_goes_on(as_root, tmp_path, victim):
    script = "import os, sys, time\nfor _ in range(40): time.sleep(0.05)\nprint(flush=True)\n"
    words = [*RECORD, "--wall", need("python3.13"), "-c", script + "print(input())"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    environment = {**os.environ, "JITDUMPDIR": str(tmp_path)}
    with subprocess.Popen(words, cwd=tmp_path, env=environment, **pipes) as recorder:
        recorder.stdout.readline()
        (perf,) = (one for one in psutil.Process(recorder.pid).children() if one.name() == "perf")
        (perf if victim == "perf" else recorder).kill()
        assert recorder.communicate(b"alive\n")[0] == b"alive\n"
    report = json.loads(cli("flamegraph", "--json", "-o", "out.folded", cwd=tmp_path).stdout)
    stacks = [line.rsplit(" ", 1) for line in (tmp_path / "out.folded").read_text().splitlines()]
    assert sum(int(weight) for stack, weight in stacks if "sleep" in stack) > 1e9
    assert "unfinished-recording" in kinds(report)
