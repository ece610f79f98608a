"""`--diff` after real edits to real programs, which run from two folders for unequal lengths.

Each step outlasts the time between two samples. Short rounds can fall in step with the sampling,
which then hits the same step again and again.
"""

import json
import re
from typing import NamedTuple

import pytest

from fixtures import workloads
from tests.harness.checks import cli
from tests.harness.judges import perf_samples

PROGRAMS = workloads.PROGRAMS / "steps"
CALLS_THE_STEPS = re.compile(r"JS:round |JS: .*:1:1$|py::<module>")
WITHOUT_CHECK = ("check(parse", "(parse")


class Case(NamedTuple):
    source: str
    rounds: int
    edits: list[tuple[str, str]]
    """One cuts `parse` to a tenth, and the others change nothing that runs."""
    parse: str
    """A part of its name after the edits."""


CASES = {
    "jvm": Case(
        "Steps.java",
        50,
        [
            ("2_000_000", "200_000"),
            ("static int result;", "static int result;\nstatic int price(String x) { return 0; }"),
            ("IntUnaryOperator parse", "IntUnaryOperator unused = x -> x;\nIntUnaryOperator parse"),
        ],
        "Steps.lambda$main$1",
    ),
    "node": Case(
        "steps.js",
        50,
        [("2_000_000", "200_000"), ("// Usage", "// A comment.\n// Usage")],
        "js:19:3",
    ),
    "cpython": Case(
        "steps.py",
        40,
        [("200_000", "20_000"), ("import sys", "# A comment.\nimport sys")],
        "::parse:",
    ),
}


def recorded(folder, runtime, source, rounds, edits=()):
    text = (PROGRAMS / source).read_text()
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    draft = folder / "draft" / source
    draft.parent.mkdir(parents=True)
    draft.write_text(text)
    command = workloads.program(runtime, folder, rounds, source=draft)
    cli("record", "--methods", "--tidy", "--no-cache", "-F", "999", "--", *command, cwd=folder)
    return folder / "perf.data"


def compared(base, now):
    words = ["--json", "--frames", "source", "-i", now, "--diff", base]
    return json.loads(cli("flamegraph", *words, "-o", now.with_name("diff.folded")).stdout)


def samples_in_price(recording):
    """Returns how often perf sees that step, which no edit touches."""
    samples = perf_samples(recording.with_name("perf.jit.data"), stacks=True)
    return sum(any("price" in frame.name for frame in sample.frames) for sample in samples)


def own_differences(summary):
    """Returns those of the steps. A longer run also spends a smaller part on starting and
    compiling, and that is all the self time of the code that only calls the steps."""
    differences = summary["comparison"]["differences"]
    own = [one for one in differences if re.search(r"^Steps\.|/(steps|rounds)\.", one["name"])]
    return [one for one in own if not CALLS_THE_STEPS.match(one["name"])]


@pytest.mark.parametrize("runtime", CASES)
def test_only_the_steps_that_were_cut_have_changed(can_record, tmp_path, runtime):
    case = CASES[runtime]
    base = recorded(tmp_path / "old", runtime, case.source, case.rounds)
    edits = [*case.edits, WITHOUT_CHECK]
    now = recorded(tmp_path / "new", runtime, case.source, 3 * case.rounds, edits)
    summary = compared(base, now)

    assert summary["comparison"]["scaled_by"] == "unchanged"
    longer = samples_in_price(now) / samples_in_price(base)  # 3, if the machine kept its speed
    assert summary["comparison"]["factor"] == pytest.approx(longer, rel=0.1)
    shrunk, gone = own_differences(summary)
    assert case.parse in shrunk["name"] and shrunk["verdict"] == "shrank"
    assert shrunk["points"] / shrunk["base_points"] == pytest.approx(-0.9, abs=0.07)
    assert not shrunk["ambiguous"]
    assert "check" in gone["name"] and gone["verdict"] == "gone"

    lines = now.with_name("diff.folded").read_text().splitlines()
    weights = [tuple(map(int, line.rsplit(" ", 2)[1:])) for line in lines]
    in_both = sum(weight for before, weight in weights if before)
    assert in_both > 0.7 * sum(weight for _, weight in weights)


def test_the_same_source_has_not_changed_however_long_it_runs(can_record, tmp_path):
    base = recorded(tmp_path / "short", "node", "rounds.js", 4000)
    summary = compared(base, recorded(tmp_path / "long", "node", "rounds.js", 9000))
    assert own_differences(summary) == []
    assert summary["methods"][0]["name"].startswith("JS:digits ")
