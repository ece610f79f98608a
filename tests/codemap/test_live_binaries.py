"""Build ids, the cache and archives, on recordings of small C programs."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import jitinject
from fixtures import workloads
from tests.harness.checks import cli, names_in
from tests.harness.judges import PERFS, in_hotspots, perf_samples, run

SPIN = """
volatile long sum;
const char padding[1000000] = {1};
__attribute__((noinline)) void NAME(void) { for (long i = 0; i < 100000000; i++) sum += i; }
int main(void) { NAME(); return 0; }
"""
MEGABYTE = 1_100_000
"""Room for one such program."""


def compile_program(path, name, *flags):
    words = ["gcc", "-O1", "-g", f"-DNAME={name}", "-static", "-nostartfiles", *flags]
    start = 'void _start(void) { main(); __asm__("mov $60, %eax; xor %edi, %edi; syscall"); }'
    run(*words, "-x", "c", "-", "-o", path, input=(SPIN + start).encode())
    return path


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).decode())[1]


@pytest.fixture
def native(can_record, tmp_path):
    def record(name, *options, flags=()):
        program, recording = (
            compile_program(tmp_path / name, name, *flags),
            tmp_path / f"{name}.data",
        )
        run("perf", "record", "-N", "-e", "cpu-clock:u", *options, "-o", recording, program)
        return program, recording

    return record


def cached(folder):
    listing = json.loads(cli("cache", "list", "--json", "--cache-dir", folder).stdout)
    return [Path(entry["path"]).name for entry in listing["entries"]]


def size_of(folder):
    return sum(
        path.lstat().st_size
        for path in folder.rglob("*")
        if path.is_file() and not path.is_symlink()
    )


@pytest.mark.parametrize("perf", PERFS)
def test_viewers_read_the_cache_when_the_binary_is_gone(native, rewritten, tmp_path, perf):
    program, recording = native("alpha", "-B")
    output, report = rewritten(recording, cache=True)
    assert Path(report.cache_dir).is_relative_to(tmp_path / "xdg")
    program.unlink()
    assert "alpha" not in names_in(perf_samples(output, perf))
    assert "alpha" in names_in(
        perf_samples(output, perf, before=["--buildid-dir", report.cache_dir])
    )
    for samples in in_hotspots(output, "--debug", report.cache_dir):
        assert "alpha" in names_in(samples)


def test_nothing_is_cached_unasked(native, rewritten, tmp_path):
    rewritten(native("alpha")[1], build_ids=True)
    assert not (tmp_path / "xdg").exists()


@pytest.mark.parametrize("flag", ["-b", "--buildid-all"])
def test_build_ids_are_those_that_perf_inject_adds(can_record, tmp_path, flag):
    run(
        "perf",
        "record",
        "-o",
        "perf.data",
        "-B",
        "-N",
        "-g",
        "--",
        *workloads.program("node", tmp_path, 0.1),
        cwd=tmp_path,
    )
    run(
        "perf",
        "--buildid-dir",
        tmp_path / "ids",
        "inject",
        flag,
        "-i",
        "perf.data",
        "-o",
        "theirs",
        cwd=tmp_path,
    )
    cli(flag, "-o", "ours", cwd=tmp_path)
    theirs, ours = (
        set(run("perf", "buildid-list", "-i", tmp_path / n).splitlines())
        for n in ("theirs", "ours")
    )
    assert {line for line in theirs if b" /" in line and line[:1] != b" "} <= ours
    assert any(b"/node" in line for line in ours)
    assert any(b"libdl" in line or b"libm" in line for line in ours) or flag == "-b"


def test_a_binary_that_has_changed_is_not_cached(native, rewritten, tmp_path):
    program, recording = native("alpha")
    compile_program(program, "impostor")
    _, report = rewritten(recording, cache_dir=tmp_path / "cache")
    assert "changed-binary" in [notice.kind for notice in report.warnings]
    assert cached(tmp_path / "cache") == []


@pytest.mark.parametrize("replace", [os.mkfifo, lambda path: path.write_text("a secret")])
def test_only_regular_elf_files_are_cached(native, rewritten, tmp_path, replace):
    program, recording = native("alpha", "-B")
    program.unlink()
    replace(program)
    rewritten(recording, cache_dir=tmp_path / "cache")
    assert size_of(tmp_path / "cache") == 0


def test_the_least_recently_used_go_first(native, rewritten, tmp_path):
    recordings = {name: native(name)[1] for name in ("alpha", "beta", "gamma")}
    cache = tmp_path / "cache"
    for name in ("alpha", "beta", "alpha", "gamma"):
        rewritten(recordings[name], cache_dir=cache, cache_size=2 * MEGABYTE)
        assert size_of(cache) <= 2 * MEGABYTE
    assert cached(cache) == ["gamma", "alpha"]
    cli("cache", "prune", "--cache-dir", cache, "--cache-size", "1.1MB")
    assert cached(cache) == ["gamma"]
    _, report = rewritten(recordings["beta"], cache_dir=cache, cache_size=1000)
    assert "not-cached" in [notice.kind for notice in report.warnings] and size_of(cache) == 0


def test_clear_leaves_what_perf_put_there(native, rewritten, tmp_path):
    cache = tmp_path / "cache"
    (alpha, of_alpha), (_, of_beta) = native("alpha"), native("beta")
    run("perf", "--buildid-dir", cache, "buildid-cache", "--add", alpha)
    before = sorted(cache.rglob("*"))
    for recording in (of_alpha, of_beta):
        rewritten(recording, cache_dir=cache)
    assert cached(cache) == ["beta"]
    cli("cache", "clear", "--cache-dir", cache)
    assert [path for path in sorted(cache.rglob("*")) if path.name != ".jitinject"] == before


@pytest.mark.parametrize(
    "call", ["symlink:when=1", "copy_file_range:when=1", "rename:when=1", "symlink:when=2"]
)
def test_the_cache_survives_a_kill(native, rewritten, tmp_path, call):
    program, recording = native("alpha")
    cache, (name, when) = tmp_path / "cache", call.split(":")
    killer = ["strace", "-o", "/dev/null", "-e", f"inject={name}:signal=KILL:{when}"]
    words = [sys.executable, "-B", "-m", "jitinject", "-i", recording, "--cache-dir", cache]
    assert (
        subprocess.run([workloads.tool("strace"), *killer[1:], *words], cwd=tmp_path).returncode
        == -signal.SIGKILL
    )
    assert cached(cache) == [] and size_of(cache) == 0
    rewritten(recording, cache_dir=cache)
    entry = cache / ".build-id" / build_id(program)[:2] / build_id(program)[2:] / "elf"
    assert entry.read_bytes() == program.read_bytes()


def test_parallel_runs_share_the_cache(native, tmp_path):
    recordings = [native(name)[1] for name in ("alpha", "beta", "gamma")]
    words = [sys.executable, "-m", "jitinject", "--cache-dir", "cache", "--cache-size", "2.2M"]
    runs = [
        subprocess.Popen([*words, "-i", recording, "-o", f"out{number}"], cwd=tmp_path)
        for number, recording in enumerate(recordings * 2)
    ]
    assert [one.wait() for one in runs] == [0] * 6
    assert len(cached(tmp_path / "cache")) == 2 and size_of(tmp_path / "cache") <= 2 * MEGABYTE


def test_shared_files_see_a_change_only_if_asked_to(native, tmp_path):
    (_, alpha), (_, beta) = native("alpha"), native("beta", "-F", "99")
    with jitinject.Files() as fixed, jitinject.Files(recheck=True) as rechecking:
        first = [
            jitinject.inject(alpha, tmp_path / "out", files=f).samples for f in (fixed, rechecking)
        ]
        beta.replace(alpha)
        second = [
            jitinject.inject(alpha, tmp_path / "out", files=f).samples for f in (fixed, rechecking)
        ]
    assert first[0] == first[1] == second[0] > second[1]


@pytest.mark.parametrize("pack", [[], ["--pack"]], ids=["per-method", "packed"])
def test_an_archive_shows_the_same_names_anywhere(can_record, tmp_path, pack):
    origin, elsewhere = tmp_path / "origin", tmp_path / "else where"
    origin.mkdir()
    compile_program(origin / "alpha", "alpha")
    compile_program(origin / "anonymous", "without_an_id", "-Wl,--build-id=none")
    php = workloads.program("php", origin, "0.3")
    cli(
        "record",
        "--no-cache",
        *pack,
        "--",
        "sh",
        "-c",
        './alpha; ./anonymous; "$@"',
        "sh",
        *php,
        cwd=origin,
    )
    before = {perf: perf_samples(origin / "perf.jit.data", perf) for perf in PERFS}
    in_hotspot = in_hotspots(origin / "perf.jit.data")
    cli("archive", "-o", tmp_path / "run.tar.gz", cwd=origin)
    shutil.rmtree(origin)
    with tarfile.open(tmp_path / "run.tar.gz") as tar:
        tar.extractall(elsewhere, filter="data")

    # The archive has a copy of the vdso, and so names samples there that the plain view does not.
    in_vdso = {one[:3] for one in before["perf"] if one.frames and one.frames[0].file == "[vdso]"}

    def names(samples):
        return [one.name for one in samples if one[:3] not in in_vdso]

    folder = elsewhere / "run"
    commands = re.findall(
        r"^    (.*)", (folder / "README").read_text().replace("$PWD", str(folder)), re.M
    )
    (_, _, _, recording, *for_perf), (_, *for_hotspot, _) = map(shlex.split, commands[:2])
    stacks = cli(*shlex.split(commands[2])[1:], "-o", "-", cwd=folder).stdout
    assert all(name in stacks for name in (b";alpha", b";without_an_id", b"$spin"))
    for perf in PERFS:
        after = perf_samples(recording, perf, options=for_perf, cwd=folder)
        assert names(after) == names(before[perf])
    for_parser = [word.replace("--debugPaths", "--debug") for word in for_hotspot]
    for after, seen in zip(
        in_hotspots(recording, *for_parser, cwd=folder), in_hotspot, strict=True
    ):
        assert names(after) == names(seen)
        assert {"alpha", "without_an_id"} < names_in(after)
        assert any("$spin" in name for name in names_in(after))
