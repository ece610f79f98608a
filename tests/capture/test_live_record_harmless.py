"""A command sees under `jitinject record` what it sees without, and ends as it does without."""

import json
import os
import re
import resource
import signal
import subprocess
import sys

import pytest

from fixtures import workloads
from fixtures.release import ROOT
from tests.harness.checks import cli
from tests.harness.judges import PERFS, need
from tests.harness.recording import RECORD, heed_ctrl_c

pytestmark = pytest.mark.usefixtures("can_record")

LOOK_AROUND = [
    *("grep", "-a", "-h", "", "/proc/self/status", "/proc/self/limits"),
    *("/proc/self/personality", "/proc/self/oom_score_adj", "/proc/self/environ"),
]
INHERITED = re.compile(r"^(?:Umask|SigBlk|SigIgn|Cpus_allowed|NoNewPrivs|Cap|Max |\d+$).*", re.M)
ODD_VARIABLES = {
    "LANG": "C",  # which makes Python set LC_CTYPE
    "spring.profile": "a name that no shell keeps",
    "BASH_FUNC_f%%": "() { :; }",
    "QUOTED": "a 'b' \"c\" ${HOME} \\n #\n",
    "EMPTY": "",
    "IFS": "x",
    "PWD": "/elsewhere",
    "PREFIX": "/mine",
    "DEBUGINFOD_URLS": "",
}


def documented_switches():
    manual = (ROOT / "docs" / "recording.md").read_text()
    section = manual.partition("## What the command sees")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", "\n".join(re.findall(r"^\|.*", section, re.M))))


def unusual_process():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1, signal.SIGRTMIN + 1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))
    os.umask(0o027)
    os.dup2(0, 7)


def output_of(words, folder, environment):
    done = subprocess.run(
        words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True,
        preexec_fn=unusual_process, close_fds=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def environment_with(perf, folder):
    (folder / "bin").mkdir()
    (folder / "bin" / "perf").symlink_to(need(perf))
    cache = os.environ["XDG_CACHE_HOME"]
    return {"PATH": f"{folder}/bin:/bin:/usr/sbin", "XDG_CACHE_HOME": cache, **ODD_VARIABLES}


@pytest.mark.parametrize("perf", PERFS)
def test_only_the_documented_switches_differ(tmp_path, perf):
    environment = environment_with(perf, tmp_path)

    def both(*command):
        return (output_of([*how, *command], tmp_path, environment) for how in ([], RECORD))

    plain, recorded = both(*LOOK_AROUND)
    assert len(INHERITED.findall(plain)) > 20
    assert INHERITED.findall(recorded) == INHERITED.findall(plain)

    plain, recorded = (set(one.split("\0")) for one in both("env", "-0"))
    assert plain <= recorded
    assert {entry.partition("=")[0] for entry in recorded - plain} <= documented_switches()

    plain, recorded = both("find", "/proc/self/fd/", "/proc/self/cwd", "-printf", "%f\n")
    assert recorded == plain and "\n7\n" in plain


@pytest.mark.parametrize("name", ["java", "a=b"])
def test_the_command_is_the_first_of_its_name_on_the_path(tmp_path, name):
    environment = environment_with("perf", tmp_path)
    script = tmp_path / "bin" / name
    script.write_text('echo "mine $PATH $PREFIX $PERF_BUILDID_DIR|$1|$2"\n')  # without a #! line
    script.chmod(0o755)
    said = output_of([*RECORD, "--", name, "$x 'y", ""], tmp_path, environment)
    assert said == f"mine {environment['PATH']} /mine |$x 'y|\n"


def test_no_setting_of_perfs_changes_the_recording(tmp_path):
    settings = tmp_path / "perfconfig"
    settings.write_text("[call-graph]\nrecord-mode = dwarf\norder = no-such-order\n")
    environment = {**os.environ, "PERF_CONFIG": str(settings)}
    done = cli("record", "-g", "printenv", "PERF_CONFIG", cwd=tmp_path, env=environment)
    assert done.stdout.decode() == f"{settings}\n"
    events = workloads.call("perf", "evlist", "-v", cwd=tmp_path)
    assert b"CALLCHAIN" in events and b"STACK_USER" not in events


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 3", 3), ("kill $$", 143)])
def test_the_exit_code_is_the_commands_although_the_page_fails(tmp_path, script, code):
    (tmp_path / "gone").mkdir()
    words = ["--flamegraph", "gone/page.html", "sh", "-c", f"rmdir gone; {script}"]
    assert b"was not drawn" in cli("record", *words, cwd=tmp_path, code=code).stderr
    assert (tmp_path / "perf.jit.data").exists()


def test_a_command_that_ctrl_c_kills_or_that_handles_it_keeps_its_exit_code(tmp_path):
    for script, code in [
        ("trap 'exit 5' INT; kill -INT 0", 5),
        ("trap 'exit 0' INT; kill -INT 0", 0),
        ("kill -INT $$", 130),
    ]:
        words = ["record", "sh", "-c", f"sleep 0.5; {script}"]
        cli(*words, cwd=tmp_path, code=code, process_group=0, preexec_fn=heed_ctrl_c)


def test_an_idle_piece_does_not_cost_the_later_ones(tmp_path):
    busy = f"{sys.executable} -S -c 'sum(range(10**7))'"
    script = f"{busy}; sleep 2.5; {busy}"
    options = ["-g", "--switch-output=1s", "--flamegraph", "page.html"]
    cli("record", *options, "sh", "-c", script, cwd=tmp_path)
    stamps = sorted(piece.suffix for piece in tmp_path.glob("perf.data.2*"))
    assert len(stamps) > 2
    assert all((tmp_path / f"perf.jit.data{stamp}").exists() for stamp in stamps)
    assert len(list(tmp_path.glob("page.*.html"))) >= 2


def php_with(folder, settings, program):
    (folder / "ini").mkdir()
    (folder / "ini" / "mine.ini").write_text(f"zend_extension=opcache\n{settings}")
    environment = {**os.environ, "PHP_INI_SCAN_DIR": str(folder / "ini")}
    return cli("record", need("php"), "-r", program, cwd=folder, env=environment)


def test_php_keeps_the_users_choice_of_jit(tmp_path):
    question = 'echo json_encode(array_map("ini_get", ["opcache.jit", "opcache.jit_debug"]));'
    done = php_with(tmp_path, "opcache.jit=function\n", question)
    assert json.loads(done.stdout) == ["function", "0x20"]


def test_a_php_without_its_jit_stays_so_and_is_told_the_switch(tmp_path):
    (tmp_path / "preload.php").write_text("<?php touch('preloaded');")
    settings = f"opcache.preload={tmp_path}/preload.php\nopcache.preload_user=root\n"
    done = php_with(tmp_path, settings, "var_export(opcache_get_status());")
    assert done.stdout == b"false" and b"-d opcache.jit=tracing" in done.stderr
    assert not (tmp_path / "preloaded").exists()


def test_an_erlang_without_a_jit_still_starts(tmp_path):
    erl = tmp_path / "erl"
    erl.write_text('#!/bin/sh\ncase "$ERL_AFLAGS $*" in *JPperf*) exit 1;; esac\necho ran\n')
    erl.chmod(0o755)
    done = cli("record", erl, cwd=tmp_path)
    assert done.stdout == b"ran\n" and b"without a JIT" in done.stderr
