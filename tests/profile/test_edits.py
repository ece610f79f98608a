"""`--diff` on stored recordings of real programs, which `fixtures/edits.py` made and describes."""

import json

import pytest

from fixtures.make import EDITS
from tests.harness.checks import cli

pytestmark = pytest.mark.slow
CUT_AND_REMOVED = {
    "jvm": ("Steps.lambda$main$1", "Steps.check"),
    "node": (
        "JS:i /tmp/demo/edits/node/new/steps.js:19:3",
        "JS:check /tmp/demo/edits/node/old/steps.js:7:15",
    ),
    "cpython": (
        "py::parse:/tmp/demo/edits/cpython/new/steps.py",
        "py::check:/tmp/demo/edits/cpython/old/steps.py",
    ),
}


def compared(name, output):
    words = ["-i", EDITS / f"{name}-new.data", "--diff", EDITS / f"{name}-old.data", "-o", output]
    return json.loads(cli("flamegraph", "-f", "--json", "--frames", "source", *words).stdout)


@pytest.mark.parametrize("name", CUT_AND_REMOVED)
def test_only_the_steps_that_were_cut_have_changed(tmp_path, name):
    comparison = compared(name, tmp_path / "diff.folded")["comparison"]
    assert comparison["scaled_by"] == "unchanged"
    assert comparison["factor"] == pytest.approx(3, rel=0.05)
    shrunk, gone = comparison["differences"]
    assert (shrunk["name"], gone["name"]) == CUT_AND_REMOVED[name]
    assert (shrunk["verdict"], gone["verdict"], shrunk["ambiguous"]) == ("shrank", "gone", False)
    assert shrunk["points"] / shrunk["base_points"] == pytest.approx(-0.9, abs=0.02)

    lines = (tmp_path / "diff.folded").read_text().splitlines()
    weights = [tuple(map(int, line.rsplit(" ", 2)[1:])) for line in lines]
    in_both = sum(weight for before, weight in weights if before)
    assert in_both > 0.9 * sum(weight for _, weight in weights)


def test_the_same_source_has_not_changed_however_long_it_runs(tmp_path):
    summary = compared("unchanged", tmp_path / "diff.folded")
    assert summary["comparison"]["differences"] == []
    assert summary["methods"][0]["name"].startswith("JS:digits ")
