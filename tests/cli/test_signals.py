"""One signal ends a run, wherever its exception is raised."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, time
from jitinject import cli

def send():
    signal.raise_signal(int(sys.argv[1]))

class Finalized:
    def __del__(self):
        send()

def in_a_finalizer():
    Finalized()

def under_a_bare_except():
    try:
        send()
    except BaseException:
        pass

def turned_into_another_error():
    try:
        send()
    except BaseException as error:
        raise ImportError from error

def run():
    try:
        globals()[sys.argv[2]]()
        time.sleep(30)
        print("went on")
    finally:
        time.sleep(0.1)
        print("cleaned up")

signal.signal(signal.SIGINT, signal.default_int_handler)
cli._run = run
cli.main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda one: one.name)
@pytest.mark.parametrize(
    "place", ["send", "in_a_finalizer", "under_a_bare_except", "turned_into_another_error"]
)
def test_the_run_ends_and_cleans_up(place, number):
    words = [sys.executable, "-c", PROGRAM, str(number.value), place]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (128 + number, "cleaned up\n")
    assert done.stderr in ("", "jitinject: error: interrupted\n")
