"""Recordings from other projects' test suites, where a folder beside the checkout holds them."""

import struct
import subprocess

import pytest

from fixtures.release import ROOT
from jitinject import inject
from tests.harness.judges import PERFS, need
from tests.harness.viewer import features_in

FOLDER = ROOT / ".." / "shared" / "public"
RECORDINGS = sorted(FOLDER.glob("*/*.data*"))
FIELDS = "comm,pid,tid,time,period,ip,sym,dso"
"""Not the event: where a pipe gives it no name, perf makes up another than for a file."""


def script(perf, path):
    words = [need(perf), "script", "-f", "-i", path, "-F", FIELDS, "--no-itrace"]
    return subprocess.run(words, capture_output=True, timeout=120).stdout


def up_to_the_features(path):
    """perf leaves unused bytes behind the feature table, so the offsets in it may differ."""
    data = path.read_bytes()
    return data[: sum(struct.unpack_from("<QQ", data, 40))]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_recording_without_jit_code_comes_out_the_same(bench, path):
    inject(path, bench.output, force=True)
    texts = {perf: text for perf in PERFS if (text := script(perf, path))}
    assert texts, "no perf reads the original"
    assert {perf: script(perf, bench.output) for perf in texts} == texts
    if "pipe" not in path.name and "compressed" not in path.name:
        assert up_to_the_features(bench.output) == up_to_the_features(path)
        assert features_in(bench.output) == features_in(path)
