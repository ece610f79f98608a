"""How the tests of `jitinject record` run it, and read what it did."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

from fixtures import workloads
from jitinject.formats.perfdata import notes
from jitinject.formats.perfdata.live.growing import GrowingFile
from jitinject.formats.perfdata.live.tail import Tail, recording_in
from tests.harness.checks import cli
from tests.harness.judges import perf_samples
from tests.harness.worked import until_worked

RECORD = [sys.executable, "-m", "jitinject", "record"]
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def record(folder, *words, **options):
    """The report. Short programs need more samples than the default gives; a later `-F` wins."""
    return json.loads(cli("record", "--json", "-F", "999", *words, cwd=folder, **options).stdout)


def kinds(report):
    """Of its warnings. Some runtimes' binaries have no build id, and so cannot be cached."""
    return {notice["kind"] for notice in report["warnings"]} - {"not-cached"}


def share_of(folder, name):
    """The percentage of the samples in whose stack perf finds `name`."""
    samples = perf_samples(folder / "perf.jit.data", stacks=True)
    return 100 * sum(any(name in f.name for f in one.frames) for one in samples) / len(samples)


def drawn(folder, *words, shortened=str):
    """Returns a function that gives the seconds of those folded stacks that match a pattern."""
    lines = cli("flamegraph", "-q", *words, "-o", "-", cwd=folder).stdout.decode().splitlines()
    rows = (line.rpartition(" ") for line in lines)
    stacks = [(shortened(stack), int(weight)) for stack, _, weight in rows]
    return lambda pattern: sum(one for stack, one in stacks if re.search(pattern, stack)) / 1e9


def foretold(said):
    """What was printed before the rewrite."""
    return re.split(
        r"^(?:Dumps and|Named |jitinject: warning: no process)", said.decode(), flags=re.M
    )[0]


def note_end(path, time):
    """Makes a recording say that `record --wall` has ended it at this time."""
    with open(path, "r+b") as file:
        recording = recording_in(file.fileno())
        records = Tail(file.fileno()).read()
        file.truncate(0)
        growing = GrowingFile(file.fileno(), recording, level=0)
        for kind, one in records:
            growing.add(kind, one)
        growing.save(notes.with_notes(recording, b"%s%d\0" % (notes.END, time)))


@contextmanager
def running(command, seconds, **options):
    """A process that has worked for so long."""
    with subprocess.Popen(command, **options) as process:
        try:
            workloads.call(*until_worked(process.pid, seconds))
            yield process
        finally:
            process.kill()


def heed_ctrl_c():
    """A shell starts the tests with that signal ignored, if they run in the background."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def interrupted(folder, command, seconds):
    """The report of a recording that gets Ctrl-C once the command has worked for so long."""
    with subprocess.Popen(
        [*RECORD, "--json", "--", "sh", "-c", f"echo $$; exec {shlex.join(command)}"],
        cwd=folder,
        stdout=subprocess.PIPE,
        process_group=0,
        preexec_fn=heed_ctrl_c,
    ) as process:
        workloads.call(*until_worked(int(process.stdout.readline()), seconds))
        os.killpg(process.pid, signal.SIGINT)
        report = json.loads(process.stdout.read())
    assert process.returncode == 130
    return report
