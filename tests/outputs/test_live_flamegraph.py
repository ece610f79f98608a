"""The flame graph's stacks on real recordings, against `perf script`."""

import json
import re

import pytest

from fixtures import workloads
from tests.harness.checks import DWARF, cli, is_spin
from tests.harness.judges import PERFS
from tests.harness.profiles import by_perf, by_product, read, rows

RECORDINGS = {
    "jvm": (("jvm", "1"), {}, "Hot."),
    "node": (("node", "1"), {}, "JS:spin "),
    "cpython with copied stacks": (("cpython", "1"), {"options": DWARF}, "py::fib"),
    "several processes": (("cpython", "0.3", "3"), {}, "py::fib"),
    "no call chains": (("node", "1"), {"options": ("-k", "mono")}, "JS:spin "),
}


@pytest.mark.parametrize("perf", PERFS)
@pytest.mark.parametrize("case", RECORDINGS)
def test_each_stack_weighs_what_perf_script_prints(recorded, rewritten, case, perf, tmp_path):
    arguments, how, hot = RECORDINGS[case]
    recording = recorded(*arguments, **how)
    cache = tmp_path / "cache"  # the vDSO is nowhere else
    output, _ = rewritten(recording, methods=True, cache_dir=cache)
    expected = by_perf(output, perf, before=["--buildid-dir", cache], native_names=False)
    assert any(name.startswith(hot) for *_, names in expected for name in names)
    assert by_product(output, perf, [cache], native_names=False) == expected
    assert by_product(recording, perf, [cache], native_names=False) == expected


@pytest.mark.parametrize("pack", [False, True])
def test_real_addresses_give_the_same_stacks_and_the_hot_line(recorded, rewritten, pack):
    output, _ = rewritten(recorded("node", "1"), pack=pack)
    without_tier = by_perf(
        output, rename=lambda name: re.sub(r"^(\w+:)[~^+*]", r"\1", name), native_names=False
    )
    hot = {key: weight for key, weight in without_tier.items() if any(map(is_spin, key[-1][-1:]))}
    found = by_product(output, native_names=False)
    assert hot and hot.items() <= found.items() and found.total() == without_tier.total()
    *_, frames, _ = max(rows(read(output)), key=lambda row: row[-1])
    assert frames[-1].file.endswith("hot.js") and frames[-1].line == 4


def test_record_goes_from_a_program_to_its_page(can_record, tmp_path):
    command = workloads.program("jvm", tmp_path, "80000", source="Svc.java")
    said = cli("record", "--flamegraph", "page.html", "--", *command, cwd=tmp_path).stderr
    assert re.search(rb"% +Svc\$Tax\.bucket\n +Svc\.java:\d+ ", said)
    assert (tmp_path / "page.html").read_bytes().startswith(b"<!doctype html>")
    again = cli("flamegraph", "-i", "perf.jit.data", "--json", cwd=tmp_path).stdout
    assert "Svc$Tax.bucket" in [method["name"] for method in json.loads(again)["methods"]]
