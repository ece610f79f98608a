"""The commands, with an unusual name, a full disk or a damaged cache."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
import zstandard

from tests.harness.bench import COMMAND, contents
from tests.harness.builders.story import ARENA

LIBRARY = 0x5000_0000


@pytest.fixture
def sampled(story, library):
    story.map(LIBRARY, 0x1000, **library)
    story.load("method", ARENA)
    story.sample(ARENA, "method")
    story.sample(LIBRARY, "native")
    return story


@pytest.mark.parametrize(
    ("suffix", "signature"),
    [
        (".tar.zst", b"\x28\xb5\x2f\xfd"),
        (".txz", b"\xfd7zXZ"),
        (".tar.bz2", b"BZh"),
        (".TGZ", b"\x1f\x8b"),
        (".tar", b"././@PaxHeader"),
    ],
)
def test_an_archives_name_chooses_its_compression(bench, sampled, suffix, signature):
    bench.inject(sampled)
    assert bench.command("archive", "-o", f"run{suffix}").returncode == 0
    data = (bench.folder / f"run{suffix}").read_bytes()
    assert data.startswith(signature)
    if suffix == ".tar.zst":
        unpacker = zstandard.ZstdDecompressor().decompressobj()
        data = unpacker.decompress(data)
        assert unpacker.eof
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert {"run/README", "run/perf.jit.data"} < set(archive.getnames())


def test_an_archive_is_not_given_the_name_of_another_format(bench, sampled):
    bench.inject(sampled)
    before = contents(bench.folder)
    done = bench.command("archive", "-o", "run.zip")
    assert (done.returncode, b".tar.zst" in done.stderr) == (1, True)
    assert contents(bench.folder) == before


@pytest.mark.parametrize(("option", "what"), [("--pid", "list of pids"), ("--cache-size", "size")])
def test_a_wrong_value_is_named_with_its_option(bench, option, what):
    done = bench.command(option, "many")
    assert (done.returncode, f"'{option}': 'many' is no {what}".encode() in done.stderr) == (
        2,
        True,
    )


@pytest.mark.parametrize("words", ["--help", "--json", "inspect", "cache list --json", "-o -"])
def test_a_full_disk_on_standard_output(bench, sampled, words):
    bench.write(sampled)
    buffered = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    with open("/dev/full", "wb") as full:
        how = {"cwd": bench.folder, "stdout": full, "stderr": subprocess.PIPE, "env": buffered}
        done = subprocess.run([*COMMAND, *words.split()], **how)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, "No space left on device" in line) == (1, True)


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_cache_entry_that_was_cut_short_is_replaced(bench, sampled, library, kept):
    cache, whole = bench.folder / "cache", Path(library["name"]).read_bytes()
    bench.inject(sampled, cache_dir=cache)
    (entry,) = cache.glob(".build-id/*/*/elf")
    entry.write_bytes(whole[:kept])
    report = bench.inject(cache_dir=cache)
    assert (report.cached_binaries, report.warnings, entry.read_bytes()) == (1, (), whole)


def test_a_cache_entry_that_was_cut_short_is_not_archived(bench, story, library):
    cache, copy = bench.folder / "cache", bench.folder / "libcopy.so"
    copy.write_bytes(Path(library["name"]).read_bytes())
    story.map(LIBRARY, 0x1000, str(copy))
    story.sample(LIBRARY)
    bench.inject(story, cache_dir=cache)
    copy.unlink()
    (entry,) = cache.glob(".build-id/*/*/elf")
    os.truncate(entry, entry.stat().st_size - 1)
    report = json.loads(bench.command("archive", "--cache-dir", cache, "--json").stdout)
    assert report["files"] == 0 and "missing-binary" in [one["kind"] for one in report["warnings"]]
