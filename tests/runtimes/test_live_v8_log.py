"""V8's inlined functions and in-memory scripts, from the logs of real Node and Deno."""

import json
import shutil
import stat
from collections import Counter
from pathlib import Path

import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.judges import PERFS, in_hotspots, lacking, need, perf_samples, run
from tests.harness.recording import kinds, record

NEWEST = workloads.TOOLS / "node-newest/bin/node"
OTHER_NODES = {"newest": NEWEST, "18": workloads.TOOLS / "node18/bin/node"}
CHAIN = ["digits", "tax", "price", "total"]
WITHOUT_TABLES = {"unfinished-stacks"}
"""The binaries of Deno and of esbuild have no unwind tables."""


@pytest.fixture
def shop(can_record, tmp_path):
    folder = shutil.copytree(workloads.PROGRAMS / "shop", tmp_path / "shop")
    (folder / "package.json").write_text('{"type": "commonjs"}')
    return folder


def command(runtime, *v8_flags):
    if runtime == "deno":
        return [need("deno"), "run", "-A", *(f"--v8-flags={flag}" for flag in v8_flags)]
    node = OTHER_NODES.get(runtime) or Path(need("node"))
    if not node.exists():
        lacking(f"Node {runtime}")
    return [node, *v8_flags]


def recorded(folder, *words):
    """The report of the method view."""
    return record(folder, "--methods", "--no-cache", "--", *words)


def function(frame):
    return frame.name.removeprefix("JS:").partition(" ")[0]


def in_shop(samples):
    """The samples below `total`, each from its innermost function of the shop to there."""
    stacks = ([one for one in sample.frames if function(one) in CHAIN] for sample in samples)
    return [stack for stack in stacks if stack and function(stack[-1]) == "total"]


def share_of_whole_chain(samples):
    stacks = in_shop(samples)
    assert len(stacks) > 100
    return sum(list(map(function, stack)) == CHAIN for stack in stacks) / len(stacks)


@pytest.mark.parametrize("runtime", ["18", "node", "newest", "deno"])
def test_inlined_functions_have_the_shares_that_they_have_without_inlining(shop, runtime):
    output = shop / "perf.jit.data"
    flags = [
        "--no-turbo-inlining",
        *(["--no-maglev-inlining"] if runtime in ("newest", "deno") else []),
    ]
    recorded(shop, *command(runtime, *flags), "shop.js", "0.4")
    without_inlining = share_of_whole_chain(perf_samples(output, stacks=True))

    report = recorded(shop, *command(runtime), "shop.js", "0.4")
    assert kinds(report) <= (WITHOUT_TABLES if runtime == "deno" else set())
    assert without_inlining > 0.85
    for samples in in_hotspots(output):
        assert share_of_whole_chain(samples) == pytest.approx(without_inlining, abs=0.1)
        lines = Counter(tuple(frame.line for frame in stack) for stack in in_shop(samples))
        right = ("digits.js:6", "shop.js:5", "shop.js:9", "shop.js:14")
        assert lines.most_common(1)[0][0] == tuple(f"{shop}/{line}" for line in right)
    if runtime == "deno":
        logs = shop.glob("perf.data.dumps/*v8.log")
        assert [stat.S_IMODE(log.stat().st_mode) for log in logs] == [0o600]


FAMILY = """
const { Worker, isMainThread } = require("worker_threads");
const inWorker = (options) => new Promise((done) =>
  new Worker(`${__dirname}/shop.js`, { argv: [0.3], ...options }).on("exit", done));
(async () => {
  require("child_process").execFileSync(process.execPath, ["shop.js", "0.3"]);
  process.chdir("/");
  await inWorker({});
  await inWorker({ env: {} });
})();
"""


@pytest.mark.parametrize("runtime", ["node", "newest"])
def test_workers_and_children_have_their_inlined_functions(shop, runtime):
    (shop / "family.js").write_text(FAMILY)
    recorded(shop, *command(runtime), "family.js")
    samples = perf_samples(shop / "perf.jit.data", stacks=True)
    threads = {one.tid for one in samples if in_shop([one])}
    assert len(threads) == 3
    for tid in threads:
        assert share_of_whole_chain([one for one in samples if one.tid == tid]) > 0.8


def test_a_recording_made_by_hand_brings_its_log(shop):
    flags = [*workloads.NODE_SWITCHES, "--log-code", "--log-source-position", "--log-source-code"]
    node = [*command("node", *flags), "shop.js", "0.6"]
    run("perf", "record", "-qN", "-k", "mono", "-g", "-o", "perf.data", "--", *node, cwd=shop)
    (log,) = shop.glob("*v8.log")
    log = log.rename(shop / "kept.txt")
    report = json.loads(cli("--methods", "--json", cwd=shop).stdout)
    assert kinds(report) == {"no-inlined-frames"}
    assert share_of_whole_chain(perf_samples(shop / "perf.jit.data", stacks=True)) < 0.5
    assert not kinds(json.loads(cli("--methods", "--json", "--dump", log, cwd=shop).stdout))
    for perf in PERFS:
        assert share_of_whole_chain(perf_samples(shop / "perf.jit.data", perf, stacks=True)) > 0.8
    page = json.loads(cli("flamegraph", "--json", "--dump", log, cwd=shop).stdout)
    assert page["methods"][0]["name"].startswith("JS:digits ")


TYPESCRIPT = """interface Unused {
  a: number;
}

function crunch(n: number): number {
  let x = 1;
  for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003;
  return x;
}
for (let round = 0; round < 20; round++) crunch(3e6);
"""
LOADER = """
const flags = ["--sourcemap=inline", "--minify-whitespace"];
const compiled = (file) => require("child_process").execFileSync("esbuild", [file, ...flags]) + "";
require.extensions[".ts"] = (module, file) => module._compile(compiled(file), file);
if (require.main === module) eval(`${compiled("tax.ts")}//# sourceURL=${__dirname}/bundle.js`);
"""


@pytest.mark.parametrize(
    ("runtime", "words"),
    [
        ("node", ["-r", "./loader.js", "tax.ts"]),
        ("node", ["loader.js"]),
        ("deno", ["tax.ts"]),
    ],
    ids=["loader", "eval", "deno"],
)
def test_typescript_that_is_compiled_in_memory_has_its_true_lines(shop, runtime, words):
    (shop / "tax.ts").write_text(TYPESCRIPT)
    if runtime == "deno":  # as an ES module, whose map is only in Deno's cache
        (shop / "package.json").unlink()
    (shop / "loader.js").write_text(LOADER.replace('"esbuild"', json.dumps(need("esbuild"))))
    assert kinds(recorded(shop, *command(runtime), *words)) <= WITHOUT_TABLES
    for samples in in_hotspots(shop / "perf.jit.data"):
        frames = Counter(one.frames[0][1::2] for one in samples)
        name, line = next(frame for frame, _ in frames.most_common() if "crunch" in frame[0])
        assert name.startswith(f"JS:crunch {shop}/tax.ts:5:") and line == f"{shop}/tax.ts:7"
