"""`jitinject record` on Node, which it reads from outside."""

import json
import os
import subprocess
import sys

import pytest

from fixtures import nodes, workloads
from tests.harness import v8_truth
from tests.harness.checks import cli
from tests.harness.judges import need, perf_samples, run
from tests.harness.recording import drawn, kinds, record, running
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")
each_node = pytest.mark.parametrize("version", nodes.NODES)

BURN = """\
function burn(seconds) {
  for (const end = process.cpuUsage().user + seconds * 1e6; process.cpuUsage().user < end; )
    for (let i = 0, x = 1; i < 1e5; i++) x = (x * 31 + i) % 1000003;
}
"""


@pytest.mark.parametrize(
    ("version", "flags"),
    [*((one, []) for one in nodes.NODES), ("20", v8_truth.MANY_COLLECTIONS)],
)
def test_a_server_has_the_frames_that_v8_itself_gives(tmp_path, version, flags):
    """The exact rates depend on how soon we get to read, and are in the benchmarks."""
    server = nodes.express(tmp_path, 3)
    stacks = v8_truth.recorded_twice(tmp_path, need(nodes.node(version)), *flags, *server)
    counts = v8_truth.compared(*stacks)
    assert counts["function"] > 10 * counts["lost"] + 200 * counts["other"]
    assert counts["place"] > 50 * counts["other place"] + 100


@each_node
@pytest.mark.parametrize(
    ("tier", "flags"),
    [("~", ["--max-opt=0"]), ("^", ["--max-opt=1"])],
    ids=["interpreted", "baseline"],
)
def test_unoptimized_frames_have_their_lines_and_tiers(tmp_path, version, tier, flags):
    (tmp_path / "app.js").write_text(BURN + "const größe = () => {\n  burn(0.4);\n};\ngröße();\n")
    if version == "18":
        flags = ["--no-opt", *["--no-sparkplug"] * (tier == "~")]
    assert not kinds(record(tmp_path, "--", need(nodes.node(version)), *flags, "app.js")) - {
        "unnamed-code"
    }
    samples = perf_samples(tmp_path / "perf.jit.data", stacks=True)
    names = [{frame.name for frame in one.frames} for one in samples]
    wanted = {f"JS:{tier}burn {tmp_path}/app.js:1:14", f"JS:~größe {tmp_path}/app.js:5:15"}
    assert sum(wanted <= one for one in names) > 150
    found = json.loads(cli("flamegraph", "--json", "--frames", "source", cwd=tmp_path).stdout)
    assert (found["lines"][0]["file"], found["lines"][0]["line"]) == (f"{tmp_path}/app.js", 3)
    (caller,) = (one for one in found["methods"] if one["name"].startswith("JS:burn"))
    assert caller["lines"][0]["line"] == 3


def test_a_loop_that_is_optimized_in_its_interpreted_frame_counts_once(tmp_path):
    loop = "for (let i = 0, x = 1; i < 1e8; i++) x = (x * 31 + i) % 1000003;"
    (tmp_path / "app.js").write_text(f"function once() {{ {loop} }} once();")
    record(tmp_path, "--", need("node"), "--no-sparkplug", "app.js")
    samples = perf_samples(tmp_path / "perf.jit.data", stacks=True)
    tiers = [[one.name[3] for one in sample.frames if "once " in one.name] for sample in samples]
    assert tiers.count(["*"]) > 5 * (len(tiers) - tiers.count(["*"]) - tiers.count([]))


@each_node
def test_webassembly_regular_expressions_and_builtins_have_v8s_names(tmp_path, version):
    text = f"""
const text = "ab".repeat(1e5), list = Array.from(text, (_, i) => i);
for (let i = 0; i < 150; i++) /(?:a|b)*?c$/iy.test(text), list.indexOf(-1);
require({json.dumps(str(workloads.PROGRAMS / "wasm.js"))});
"""
    (tmp_path / "app.js").write_text(text)
    node = need(nodes.node(version))
    truth, ours = (
        {frame.method.name for stack in side.values() for frame in stack}
        for side in v8_truth.recorded_twice(tmp_path, node, "app.js", 0.8, rate=999)
    )
    wanted = {"JS:spin-1", "JS:wasm-function[2]-2", "JS:outer-3", "Builtin:JSEntry"}
    (pattern,) = (one for one in truth if "(?:a|b)" in one)
    assert wanted | {pattern} <= ours


CLUSTER = """
const cluster = require("cluster"), threads = require("worker_threads");
function inFork() { burn(1000); }
function inWorker() { burn(1000); }
if (!threads.isMainThread) inWorker();
else if (cluster.isWorker) process.send("ready"), inFork();
else cluster.fork().on("message", () =>
  new threads.Worker(__filename).on("online", () => console.log()));
"""


@pytest.mark.parametrize("version", ["18", "newest"])
def test_a_running_cluster_with_workers(tmp_path, version):
    (tmp_path / "app.js").write_text(BURN + CLUSTER)
    words = [need(nodes.node(version)), "app.js"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0) as process:
        try:
            process.stdout.readline()
            report = record(tmp_path, "-p", process.pid, "--", *until_worked(process.pid, 0.6))
        finally:
            os.killpg(process.pid, 9)
    seconds = drawn(tmp_path)
    assert min(seconds(f"JS:{one} .*JS:burn ") for one in ("inFork", "inWorker")) > 0.1
    assert "not-switched-on" not in kinds(report)


def test_a_node_that_never_wakes_shows_where_it_waits(tmp_path):
    text = BURN + "const stuck = () => require('fs').readSync(0, Buffer.alloc(1));burn(0.2);stuck()"
    with running([need("node"), "-e", text], 0.2, stdin=subprocess.PIPE) as process:
        record(tmp_path, "--wall", "-p", process.pid, "--duration", "1")
    assert drawn(tmp_path)("JS:stuck .*JS:readSync ") > 0.5


def test_what_npm_starts_is_named_and_sees_nothing_of_us(tmp_path):
    seen = "Object.keys(process.env).filter((one) => /^(NODE|DENO)_/.test(one)), process.execArgv"
    (tmp_path / "app.js").write_text(
        f"{BURN}burn(0.4); console.log(JSON.stringify([{seen}, require('fs').readdirSync('.')]))"
    )
    script = "mkdir sub && cd sub && node ../app.js"
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"start": script}}))
    plain = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "npm_config_update_notifier": "0"}
    done = cli("record", "--", need("npm"), "start", "--silent", cwd=tmp_path, env=plain)
    assert json.loads(done.stdout) == [[], [], []] and drawn(tmp_path)("JS:burn ") > 0.25


def test_what_is_stored_has_machine_code_and_no_source(tmp_path):
    (tmp_path / "app.js").write_text(f"{BURN}burn(0.5); // a secret remark")
    record(tmp_path, "--", need("node"), "app.js")
    assert not any(b"remark" in one.read_bytes() for one in tmp_path.glob("*.dumps/*"))
    name = f"JS:*burn {tmp_path}/app.js:1:14"
    said = run("perf", "annotate", "-i", tmp_path / "perf.jit.data", "--stdio", "-s", name)
    assert b"imul" in said


def test_each_piece_is_named_by_itself(tmp_path):
    (tmp_path / "app.js").write_text(BURN + "burn(2.5)")
    cli("record", "--switch-output=1s", "--", need("node"), "app.js", cwd=tmp_path)
    first, second, *_ = sorted(tmp_path.glob("perf.data.2*"))
    first.unlink()
    seconds = drawn(tmp_path, "-i", second)
    assert seconds("JS:executeUserEntryPoint.*JS:burn ") > 0.8 * seconds(".") > 0


def test_a_stripped_node_has_its_frames(tmp_path):
    workloads.call("strip", "-o", tmp_path / "server", os.path.realpath(need("node")))
    (tmp_path / "app.js").write_text(BURN + "burn(0.5)")
    record(tmp_path, "--no-cache", "--", "./server", "app.js")
    assert drawn(tmp_path)("JS:executeUserEntryPoint.*JS:burn ") > 0.3


def test_an_unknown_version_is_told_and_gets_no_names(tmp_path):
    (tmp_path / "next.c").write_text(
        "int v8dbg_SmiTag, _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E;"
        "int main(void) { for (volatile int i = 0; i < 1e9; i++); }"
    )
    workloads.call("cc", "-rdynamic", "next.c", "-o", "next", cwd=tmp_path)
    said = cli("record", "./next", cwd=tmp_path).stderr
    assert b"cannot read the frames of Node" in said and b"node --perf-prof" in said


DAMAGING = """
import random, sys
from jitinject.capture.reading.process import LiveProcess
chance, true_read, seen = random.Random(0), LiveProcess.read, [0, 1, 2**63 + 1, 2**64 - 7, 5 << 32]
def read(process, address, size):
    assert 0 <= size <= 256 << 20
    data = bytearray(true_read(process, address, size))
    words = memoryview(data)[: len(data) & -8].cast("Q")
    seen.append((address + 1) % 2**64)
    if words and chance.random() < 0.04:
        pool = chance.choice([seen, seen[:5], words, [chance.getrandbits(64)]])
        words[chance.randrange(min(len(words), 16))] = chance.choice(pool)
    return bytes(data)
LiveProcess.read = read
import jitinject.__main__
"""


@pytest.mark.parametrize("version", ["18", "newest"])
def test_damaged_memory_gives_no_error(tmp_path, version):
    (tmp_path / "wasm.js").write_bytes((workloads.PROGRAMS / "wasm.js").read_bytes())
    script = '"$0" wasm.js 0.3 && exec "$0" "$@"'
    command = ["sh", "-c", script, need(nodes.node(version)), *nodes.express(tmp_path, 2)]
    words = ["record", "-F", "999", "--methods", "--", *command]
    workloads.call(sys.executable, "-c", DAMAGING, *words, cwd=tmp_path)
    assert drawn(tmp_path)("JS:") > 0.3
