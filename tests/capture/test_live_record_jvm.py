"""`jitinject record` on JVMs: old and new, started and attached to, on awkward hosts."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.java import add_smap
from tests.harness.judges import in_hotspots, lacking, need, perf_samples
from tests.harness.recording import AS_NOBODY, RECORD, foretold, kinds, record, running, share_of
from tests.harness.worked import until_worked

pytestmark = pytest.mark.usefixtures("can_record")

EXACT = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
NOT_INLINED = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Tax.levy"]
"""The default layout names the compiled method, which would be `main` once that is hot too."""
NOEXEC = 'mount --bind "$0" "$0" && mount -o remount,bind,noexec "$0" && exec "$@"'


def jdk(name):
    java = workloads.TOOLS / name / "bin/java"
    return str(java) if java.exists() else lacking(name)


@pytest.fixture(params=["jdk8", "system", "jdk-newest"])
def java(request):
    return need("java") if request.param == "system" else jdk(request.param)


@pytest.fixture(scope="module")
def tax():
    """The arguments that run it, for every version and user."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        workloads.call("javac", "--release", "8", "-d", folder, workloads.PROGRAMS / "Tax.java")
        yield [*NOT_INLINED, "-cp", folder, "Tax"]


def attached(process, folder, **options):
    words = ["record", "--json", "-F", "999", "-p", process.pid]
    words += ["--", *until_worked(process.pid, 0.3)]
    return cli(*words, cwd=folder, **options)


def has_agent(process):
    return "jvm-agent" in Path(f"/proc/{process.pid}/maps").read_text()


def test_a_jvm_that_we_start_has_names_callers_and_no_warning(java, tax, tmp_path):
    report = record(tmp_path, "--", java, *tax, 0.7)
    assert not kinds(report) and "jvm-agent" not in json.dumps(report["warnings"])
    assert share_of(tmp_path, "Tax.levy") > 25

    def has_jit_frame(sample):
        return any("/jitted-" in frame.file for frame in sample.frames)

    samples = perf_samples(tmp_path / "perf.jit.data", stacks=True)
    in_stacks = sum(map(has_jit_frame, samples))
    assert report["named_samples"] < in_stacks < report["samples"]
    assert report["jit_stack_samples"] == pytest.approx(in_stacks, rel=0.02)


def test_a_jvm_with_the_right_flags_gives_the_right_line_when_attached(java, tax, tmp_path):
    with running([java, *EXACT, *tax, "60"], 1) as process:
        report = json.loads(attached(process, tmp_path).stdout)
    for samples in in_hotspots(tmp_path / "perf.jit.data"):
        lines = Counter(os.path.basename(one.frames[0].line) for one in samples)
        assert not kinds(report) and lines["Tax.java:5"] > 0.8 * report["jit_samples"] > 100


def test_missing_flags_are_told_beforehand_and_repeated(java, tax, tmp_path):
    with running([java, *tax, "60"], 0.7) as process:
        for _ in ("the agent is loaded", "it is started again"):
            done = attached(process, tmp_path)
            assert all(flag in foretold(done.stderr) for flag in EXACT)
            assert kinds(json.loads(done.stdout)) == {"inexact-lines"}
    for later in (["--strict"], ["inspect"]):
        assert kinds(json.loads(cli(*later, "--json", cwd=tmp_path).stdout)) == {"inexact-lines"}


@pytest.mark.parametrize("refused", [["-e", "no-such-event"], ["-o", "no/such/folder"]])
def test_a_recording_that_cannot_be_made_leaves_the_jvm_alone(tax, tmp_path, refused):
    with running([need("java"), *tax, "60"], 0.3) as process:
        cli("record", *refused, "-p", process.pid, "--", "true", cwd=tmp_path, code=1)
        assert not has_agent(process)
        attached(process, tmp_path)
        assert has_agent(process)


def test_a_jvm_that_takes_no_agent_gets_no_signal(tax, tmp_path):
    command = [need("java"), "-XX:+DisableAttachMechanism", *tax, "60"]
    with running(command, 0.3, stdout=subprocess.PIPE) as process:
        assert b"DisableAttachMechanism" in attached(process, tmp_path, code=1).stderr
        process.terminate()
        assert process.stdout.read() == b""


def test_root_attaches_to_java_8_of_another_user(as_root, tax, tmp_path):
    # The JDK may lie where only root can go.
    reachable = 'mount --bind "$0" /mnt && exec "$@"'
    command = [*AS_NOBODY, "/mnt/bin/java", *EXACT, *tax, "60"]
    home = Path(jdk("jdk8")).parents[1]
    with running(["unshare", "--mount", "sh", "-c", reachable, home, *command], 0.7) as process:
        assert psutil.Process(process.pid).uids().effective
        report = json.loads(attached(process, tmp_path).stdout)
    assert "jvm-agent" not in json.dumps(report["warnings"]) and share_of(tmp_path, "Tax.levy") > 50


def test_a_command_that_changes_its_user_still_starts(as_root, tax, tmp_path):
    record(tmp_path, "--", *AS_NOBODY, need("java"), *tax, 0.5)
    assert share_of(tmp_path, "Tax.levy") > 25


@pytest.mark.parametrize("chosen", [False, True], ids=["tmp", "JITDUMPDIR"])
@pytest.mark.alone  # It would see the folders of other recordings in /tmp.
def test_a_folder_that_is_mounted_noexec(as_root, tax, tmp_path, chosen):
    """The checkout may lie in /tmp, so we ourselves stay outside the mount's namespace."""
    folder = tmp_path / "dumps" if chosen else Path("/tmp")
    folder.mkdir(exist_ok=True)
    environment = {**os.environ, "JITDUMPDIR": str(folder) if chosen else ""}
    java = ["unshare", "--mount", "sh", "-c", NOEXEC, str(folder), need("java"), *EXACT, *tax]
    if chosen:
        report = record(tmp_path, "--", *java, 0.5, env=environment)
    else:
        with running([*java, "60"], 0.5) as process:
            report = json.loads(attached(process, tmp_path, env=environment).stdout)
    (dump,) = tmp_path.glob("perf.data.dumps/jit-*")
    assert not list(folder.glob("jitinject-dumps-*/*")) and not Path("/var/tmp", dump.name).exists()
    assert share_of(tmp_path, "Tax.levy") > 25 and not kinds(report)


def test_where_our_own_tmp_is_noexec_the_dump_goes_elsewhere(as_root, tax, tmp_path):
    # Our own libraries may lie in /tmp, and keep a mount that allows code.
    script = f'mount --bind "{sys.prefix}" "{sys.prefix}" && {NOEXEC.replace("--bind", "--rbind")}'
    words = ["--mount", "sh", "-c", script, "/tmp", *RECORD, "--json", need("java"), *tax, "0.5"]
    report = json.loads(workloads.call("unshare", *words, cwd=tmp_path))
    assert report["processes"][0]["dumps"][0].startswith("perf.data.dumps/jit-")
    assert share_of(tmp_path, "Tax.levy") > 25


@pytest.mark.parametrize("counters", ["+", "-"])
def test_a_jvm_whose_argfile_forbids_attaching_gets_no_signal(tax, tmp_path, counters):
    (tmp_path / "options").write_text(f"-XX:+DisableAttachMechanism -XX:{counters}UsePerfData")
    command = [need("java"), "@options", *tax, "60"]
    with (
        (tmp_path / "out").open("w") as out,
        running(command, 0.5, cwd=tmp_path, stdout=out) as jvm,
    ):
        said = attached(jvm, tmp_path, code=1).stderr
    assert b"DisableAttachMechanism" in said and b"root" not in said
    assert not (tmp_path / "out").read_text()


@pytest.mark.parametrize("is_gone", [False, True], ids=["from its file", "whose file is gone"])
def test_kotlins_lines_are_right_or_unknown_after_an_attach(tmp_path, is_gone):
    classes = tmp_path / "classes"
    shutil.copy(workloads.PROGRAMS / "Inlining.java", tmp_path)
    workloads.call("javac", "-d", classes, tmp_path / "Inlining.java")
    path = classes / "Inlining.class"
    path.write_bytes(path.read_bytes().replace(b"Inlining.java", b"InliningXY.kt"))
    add_smap(
        classes, b"SMAP\nA.kt\nKotlin\n*S Kotlin\n*F\n1 Loops.kt\n*L\n70#1:7\n*E\n", "Inlining"
    )
    with running([need("java"), *EXACT, "-cp", classes, "Inlining"], 1) as jvm:
        if is_gone:
            path.unlink()
        attached(jvm, tmp_path)
    drawn = json.loads(cli("flamegraph", "--json", cwd=tmp_path).stdout)["methods"][0]
    assert drawn["name"] == "Inlining.spin"
    assert [(one["file"], one["line"]) for one in drawn["lines"][:1]] == [("Loops.kt", 70)] * (
        not is_gone
    )
