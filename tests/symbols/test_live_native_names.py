"""The names, lines and inlined functions of native code, judged by perf and by addr2line."""

import os
import re
import shutil
from collections import Counter

import pytest

from fixtures import workloads
from jitinject.symbols.frames import Code
from tests.harness.checks import cli
from tests.harness.judges import perf_samples, run
from tests.harness.profiles import read, rows

SPLIT = """cp spin whole
objcopy --only-keep-debug spin spin.debug
objcopy -S --add-gnu-debuglink=spin.debug spin"""
BUILDS = {
    "C": "gcc -g -O2 -no-pie -o spin spin.c",
    "C, debug file": f"gcc -g -gz -O2 -no-pie -o spin spin.c && {SPLIT}",
    "C, no build id": f"gcc -g -O2 -no-pie -Wl,--build-id=none -o spin spin.c && {SPLIT}",
    "C++": "g++ -g -O2 -no-pie -o spin spin.cpp",
    "Rust": "rustc -g -O -C relocation-model=static spin.rs",
    "Go": "GOCACHE=$PWD/cache go build -o spin spin.go",
}


def perf_record(folder, *words):
    run("perf", "record", "-qN", "-o", "perf.data", "-e", "cpu-clock", *words, cwd=folder)


def recorded(folder, build, *options):
    shutil.copytree(workloads.PROGRAMS / "native", folder, dirs_exist_ok=True)
    run("sh", "-ec", build, cwd=folder)
    perf_record(folder, *options, "./spin")
    return folder / "perf.data"


@pytest.mark.parametrize("build", BUILDS)
def test_names_are_perfs_and_lines_are_addr2lines(can_record, tmp_path, build):
    recording = recorded(tmp_path, BUILDS[build], "-c", "1000000")
    samples = [one for one in perf_samples(recording) if one.frames[0].file.endswith("/spin")]
    samples = [one for one in samples if "spin" in one.name]
    binary = "whole" if (tmp_path / "whole").exists() else "spin"
    expected = Counter()
    for (address, name), count in Counter(one.frames[0][:2] for one in samples).items():
        said = run("addr2line", "-i", "-e", binary, hex(address), cwd=tmp_path).decode()
        places = re.findall(r"^(.*):(\d+)", said, re.M)[::-1]
        lines = tuple((os.path.basename(file), int(line)) for file, line in places)
        expected[re.sub(r"::h[0-9a-f]{16}$", "", name), lines] += count
    ours = Counter()
    for _, _, frames, weight in rows(read(recording)):
        if frames[0].method.binary == "spin" and "spin" in frames[0].method.name:
            assert all(one.code == Code.INLINED_NATIVE for one in frames[1:])
            lines = tuple((os.path.basename(one.file), one.line) for one in frames)
            ours[frames[0].method.name, lines] += weight // 1_000_000
    assert ours == expected and any(len(lines) > 1 for _, lines in ours)


def test_the_debug_file_of_another_build_is_not_used(can_record, tmp_path):
    recording = recorded(tmp_path, BUILDS["C, debug file"] + " && gcc -g -o spin.debug spin.c")
    frames = [frame for _, _, own, _ in rows(read(recording)) for frame in own]
    assert {one.method.name for one in frames if one.method.binary == "spin"} <= {
        "[spin]",
        "clock@plt",
    }


def test_the_kernel_has_perfs_names(as_root, tmp_path):
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1k", "count=100000"]
    perf_record(tmp_path, "-c", "100000", *command)
    samples = perf_samples(tmp_path / "perf.data")
    perfs = Counter(one.name for one in samples if one.frames[0].file == "[kernel.kallsyms]")
    ours = Counter()
    for _, _, (*_, frame), weight in rows(read(tmp_path / "perf.data")):
        ours[frame.method.name] += weight // 100_000 * (frame.method.binary == "[kernel.kallsyms]")
    assert +ours == perfs and perfs.total() > 100


def test_an_archive_is_drawn_without_perf_and_without_the_binary(can_record, tmp_path):
    recorded(tmp_path, BUILDS["C"], "-g")
    cli("archive", "-i", "perf.data", "-o", "away.tar.gz", cwd=tmp_path)
    (tmp_path / "spin").unlink()
    run("tar", "xf", "away.tar.gz", cwd=tmp_path)
    words = ["flamegraph", "-i", "perf.jit.data", "--symfs", "root"]
    said = cli(*words, cwd=tmp_path / "away", env={"PATH": "/none", "HOME": str(tmp_path)}).stderr
    assert b"mix  (spin)" in said and b"spin.c:4" in said
