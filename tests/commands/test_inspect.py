"""`jitinject inspect`, on the fixtures."""

import json
import shutil
from collections import Counter

import pytest

import jitinject
from fixtures.release import ROOT
from tests.harness.checks import cli, expected, truth_in
from tests.harness.judges import perf_samples
from tests.harness.truth import loads_in

RECORDINGS = ROOT / "fixtures" / "recordings"


def findings(*words):
    return json.loads(cli("inspect", "--json", *words).stdout)


def test_a_recording_shows_its_dump_and_hottest_methods():
    found = findings(RECORDINGS / "node" / "perf.data")
    samples, names = expected(RECORDINGS / "node" / "perf.data")
    truth = truth_in(RECORDINGS / "node")
    in_dump = sum(bool(truth.at(one.frames[0].address, one.time)) for one in samples)
    assert (found["clock"], found["events"]) == ("monotonic", ["cpu-clock:u"])
    assert found["named_samples"] == found["jit_samples"] == in_dump
    assert (found["hottest"][0]["name"], found["hottest"][0]["samples"]) == Counter(
        names.values()
    ).most_common(1)[0]
    assert found["processes"][0]["runtime"] == "Node" and found["unnamed"] == []


def test_a_missing_dump_is_given_as_the_cause(tmp_path):
    shutil.copy(RECORDINGS / "jvm" / "perf.data", tmp_path)
    found = findings(tmp_path / "perf.data")
    assert found["named_samples"] == 0 < found["unnamed"][0]["samples"]
    assert "not found" in found["unnamed"][0]["cause"] and "--dump" in found["unnamed"][0]["remedy"]
    assert any(place.startswith(str(tmp_path)) for place in found["processes"][0]["not_found"])
    assert b"no dump at /tmp/demo/jvm/jit-" in cli("inspect", tmp_path / "perf.data").stdout


@pytest.mark.parametrize("pack", [False, True], ids=["per-method", "packed"])
@pytest.mark.parametrize("runtime", ["node", "php", "dotnet"])
def test_an_output_shows_the_methods_of_its_original(tmp_path, runtime, pack):
    """Packs hold many methods, and a method's file may hold its neighbours."""
    original = RECORDINGS / runtime / "perf.data"
    report = jitinject.inject(original, tmp_path / "out", pack=pack)
    found = findings(tmp_path / "out")
    counts = Counter((sample.pid, sample.name) for sample in perf_samples(tmp_path / "out"))
    assert found["named_samples"] == report.named_samples and found["warnings"] == []
    assert found["hottest"] and all(
        counts[one["pid"], one["name"]] == one["samples"] for one in found["hottest"]
    )


def test_an_output_whose_elf_folder_is_lost_says_so(tmp_path):
    report = jitinject.inject(RECORDINGS / "jvm" / "perf.data", tmp_path / "out")
    found = findings(tmp_path / "out")
    assert (found["named_samples"], found["hottest"][0]["name"]) == (
        report.named_samples,
        "Hot.spin",
    )
    shutil.rmtree(report.elf_dir)
    found = findings(tmp_path / "out")
    assert found["named_samples"] == 0 and "ELF folder" in found["unnamed"][0]["remedy"]


@pytest.mark.parametrize(
    ("folder", "runtime", "bias"),
    [
        ("jvm", "JVM", 0),
        ("node", "Node", 0x40),
        ("cpython", "CPython", 0),
        ("dotnet", ".NET", 0),
        ("php", "PHP", 0),
        ("wasmtime", "wasmtime", 0),
        ("julia", "Julia", 0x40),
    ],
)
def test_a_dump_shows_its_runtime_and_records(folder, runtime, bias):
    dump = next((RECORDINGS / folder).glob("jit-*.dump"))
    found, loads = findings(dump, "--records"), loads_in(dump)
    assert (found["runtime"], found["line_address_bias"], found["damage"]) == (runtime, bias, [])
    assert found["counts"]["code_load"] == len(loads)
    listed = [
        (one["address"], one["name"]) for one in found["records"] if one["type"] == "code_load"
    ]
    assert listed == [(load.start, load.name) for load in loads]


def test_damage_is_shown_with_its_offset(tmp_path):
    whole = next((RECORDINGS / "php").glob("jit-*.dump")).read_bytes()
    (tmp_path / "cut.dump").write_bytes(whole[:100])
    assert b"60 bytes at offset 40" in cli("inspect", tmp_path / "cut.dump", "--records").stdout
