"""A short, seeded run of the fuzzer; in a process of its own, because it sets limits."""

import subprocess
import sys

import pytest

from fixtures.release import ROOT
from tests.harness.judges import need


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "options"), [(800, []), (100, ["--perf"]), (100, ["--unwinding"])]
)
def test_mutated_inputs_end_in_a_report_or_a_message(cases, options):
    if "--perf" in options:
        need("perf")
    words = [sys.executable, "-m", "tests.fuzz", f"--cases={cases}", f"--seed={cases}", *options]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"{cases} cases")
