"""`--methods` on real runtimes, in each viewer."""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from fixtures import workloads
from tests.harness.checks import cli, names_in
from tests.harness.judges import HOTSPOTS, PERFS, elflint, hotspot_samples, perf_samples, run
from tests.harness.reported_frames import Reported, agent_option, plain
from tests.harness.samply import samply_samples

DEEP = ("--max-stack", "2000")
VIEWERS = {
    "perf": lambda path: perf_samples(path, stacks=True, options=DEEP),
    "perf-newest": lambda path: perf_samples(path, "perf-newest", stacks=True, options=DEEP),
    **{hotspot: partial(hotspot_samples, hotspot=hotspot) for hotspot in HOTSPOTS},
    "samply": samply_samples,
}
REQUESTS = "80000"
TRUE_POSITIONS = ("-XX:-EliminateAutoBox",)
"""Without it, HotSpot at times charges the slow loop to a line that boxes a value."""


@pytest.fixture(scope="module")
def compiler(can_record, tmp_path_factory):
    """The Java compiler's rewritten recording, and for each sample the runs of inlined frames."""
    folder = tmp_path_factory.mktemp("compiler")
    java, *rest = workloads.program("jvm", folder, "5", source="Busy.java")
    command = workloads.switched_on("jvm", [java, agent_option(folder), *rest], folder)
    run(
        "perf",
        "record",
        "-o",
        "perf.data",
        "-N",
        "-k",
        "mono",
        "-g",
        "-F",
        "999",
        "--",
        *command,
        cwd=folder,
    )
    cli("--methods", "--strict", cwd=folder)

    reported, inlined = Reported(folder), {}
    raw = run("perf", "script", "-i", folder / "perf.data", "--ns", "-F", "tid,time,ip").decode()
    for tid, seconds, chain in re.findall(r"(\d+) +([\d.]+): *\n((?:\t.*\n)*)", raw):
        time, addresses = int(seconds.replace(".", "")), [int(a, 16) for a in chain.split()]
        user = [address for address in addresses if address < 1 << 63]
        stacks = [reported.frames(a, time, is_ip=not n) for n, a in enumerate(user)]
        if stacks and len(stacks[0] or ()) > 1 and user == addresses:
            inlined[int(tid), time] = stacks
    assert len(inlined) > 50
    return folder / "perf.jit.data", inlined


def agree(shown, stacks):
    """Where the JVM says nothing of an address, any one frame will do."""
    right = [frame for stack in stacks for frame in stack or [None]]
    same = (wanted is None or wanted == found for wanted, found in zip(right, shown, strict=False))
    return len(shown) == len(right) and all(same)


def share_agreeing(samples, inlined, of_frame, of_reported):
    shown = {(one.tid, one.time): list(map(of_frame, one.frames)) for one in samples}
    return sum(
        agree(shown[key], [stack and list(map(of_reported, stack)) for stack in stacks])
        for key, stacks in inlined.items()
    ) / len(inlined)


@pytest.mark.parametrize("viewer", VIEWERS)
def test_samples_in_inlined_code_have_the_frames_that_the_jvm_reported(compiler, viewer):
    output, inlined = compiler
    samples = VIEWERS[viewer](output)
    share = share_agreeing(samples, inlined, lambda one: plain(one.name), lambda one: one[0])
    print(f"{viewer}: {share:.2%} of {len(inlined)}")
    assert share >= 0.99


def test_each_frame_has_its_own_line(compiler, hotspot):
    output, inlined = compiler
    line_of = lambda frame: max(int(frame.line.rpartition(":")[2]), 0)  # noqa: E731
    samples = hotspot_samples(output, hotspot)
    assert share_agreeing(samples, inlined, line_of, lambda one: one[1]) >= 0.99


def test_there_is_one_valid_elf_file(compiler):
    (file,) = Path(f"{compiler[0]}.elf").iterdir()
    assert elflint(file) == ""


@pytest.mark.parametrize("perf", PERFS)
def test_perf_inject_accepts_the_agents_dump(recorded, perf, tmp_path):
    recording = recorded("jvm", "1.0")
    with mock.patch.dict(os.environ, HOME=str(tmp_path)):
        run(perf, "inject", "--jit", "-i", recording, "-o", tmp_path / "theirs")
        assert "Hot.spin" in names_in(perf_samples(tmp_path / "theirs", perf))
    for file in recording.parent.glob("jitted-*.so"):
        file.unlink()


@pytest.fixture(scope="module")
def service(recorded):
    """Two runs: with the slow method, and with its fix."""
    outputs = []
    for arguments in ([REQUESTS], [REQUESTS, "fixed"]):
        folder = recorded("jvm", *arguments, source="Svc.java", flags=TRUE_POSITIONS).parent
        cli("--methods", cwd=folder)
        outputs.append(folder / "perf.jit.data")
    return outputs


def line_with(comment):
    lines = (workloads.PROGRAMS / "Svc.java").read_text().splitlines()
    return f"Svc.java:{next(n for n, line in enumerate(lines, 1) if comment in line)}"


def share_of(name, path):
    names = Counter(one.name for one in perf_samples(path))
    return 100 * names[name] / names.total()


@pytest.mark.parametrize("perf", PERFS)
def test_perf_diff_pairs_the_rows_and_shows_the_fix(service, perf):
    said = run(perf, "diff", *service).decode()
    rows = re.findall(r"^ +([\d.]+)% +([-+][\d.]+)% +jit-methods.so +\[\.\] (.*?) *$", said, re.M)
    changes = {name: float(change) for _, change, name in rows}
    before, after = (share_of("Svc$Tax.bucket", path) for path in service)
    assert before > 5 and after < before / 2
    assert changes["Svc$Tax.bucket"] == pytest.approx(after - before, abs=3)
    assert changes["Svc.price(java.lang.String)"] > 0
    assert said.count("] Svc$Tax.bucket") == said.count("] Svc.price(java.lang.String)") == 1


@pytest.mark.parametrize(("perf", "hotspot"), [*zip(PERFS, HOTSPOTS, strict=True)])
def test_the_slow_line_and_its_callers_are_shown(service, perf, hotspot):
    in_bucket = [
        one for one in hotspot_samples(service[0], hotspot) if one.name == "Svc$Tax.bucket"
    ]
    lines = Counter(Path(one.frames[0].line).name for one in in_bucket)
    assert lines.most_common(1)[0][0] == line_with("slow line")
    stacks = Counter(
        tuple(frame.name for frame in one.frames[:3])
        for one in perf_samples(service[0], perf, stacks=True)
        if one.name == "Svc$Tax.bucket"
    )
    assert stacks.most_common(1)[0][0][1:] == ("Svc.price(Svc$Item)", "Svc.lambda$handle$2")


def test_a_function_of_node_is_one_row(recorded, rewritten):
    recording = recorded("node", "1.0")
    output, _ = rewritten(recording, methods=True)
    said = run("perf", "report", "-i", output, "--stdio", "-q", "-g", "none", "--sort", "sym")
    assert re.findall(r"\[\.\] (JS:\S*spin) ", said.decode()) == ["JS:spin"]


def test_copied_stacks_of_node_become_chains_that_reach_main(recorded, rewritten):
    options = ("-k", "mono", "-F", "499", "-z", "--call-graph", "dwarf,32768")
    output, report = rewritten(recorded("node", "1.0", options=options), methods=True)
    assert report.method_view and report.elf_files == 1
    stacks = [[frame.name for frame in one.frames] for one in VIEWERS["perf"](output)]
    in_spin = [names for names in stacks if names[0].startswith("JS:spin ")]
    assert sum("node::Start" in names for names in in_spin) > 0.95 * len(in_spin) > 100


def test_record_takes_the_option_and_its_result_can_be_archived(can_record, tmp_path):
    command = workloads.program("jvm", tmp_path, "0.3")
    said = cli("record", "-v", "--methods", "--", *command, cwd=tmp_path).stderr.decode()
    assert "annotate" in said
    cli("archive", "-o", "run.tar", cwd=tmp_path)
    os.rename(tmp_path / "perf.jit.data.elf", tmp_path / "gone")
    run("tar", "xf", "run.tar", cwd=tmp_path)
    symfs = ["--symfs", tmp_path / "run" / "root"]
    assert "Hot.spin" in names_in(perf_samples(tmp_path / "run" / "perf.jit.data", options=symfs))
