"""The guard around the test suite."""

import signal
import sys

import pytest

from tests.harness.watch import CAPS, watch

UNTIL_KILLED = "import os, signal; signal.alarm(120); {}; signal.pause()"


@pytest.mark.parametrize(
    ("what", "cap", "greed"),
    [("memory", 50, "held = b'x' * 60_000_000"), ("processes", 1, "os.fork(); signal.alarm(120)")],
)
def test_a_command_past_a_cap_is_killed(what, cap, greed):
    command = [sys.executable, "-c", UNTIL_KILLED.format(greed)]
    code, peak = watch(command, CAPS._replace(**{what: cap}))
    assert code == -signal.SIGKILL and getattr(peak, what) > cap


def test_the_exit_code_is_the_commands():
    assert watch(["sh", "-c", "exit 3"])[0] == 3
