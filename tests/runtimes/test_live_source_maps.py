"""`--methods` on what tsc and esbuild make of fixtures/programs/typescript."""

import json
import os
import re
import shutil
from collections import Counter

import pytest

from fixtures import workloads
from tests.harness.checks import DWARF, cli, names_in
from tests.harness.judges import PERFS, in_hotspots, need, perf_samples, run

TSC = ["tsc", "--outDir", "dist", "--target", "es2022", "--module", "nodenext", "src/main.ts"]
ESBUILD = ["esbuild", "--bundle", "--minify", "--outfile=dist/main.js", "src/main.ts"]
BUCKETS_LINES = range(6, 12)
BUILDS = {
    "tsc": [*TSC, "--sourceMap"],
    "tsc, inline": [*TSC, "--inlineSourceMap"],
    "esbuild": [*ESBUILD, "--sourcemap"],
    "esbuild, inline": [*ESBUILD, "--sourcemap=inline", "--format=esm"],
}


def build_and_record(folder, build, options=("-k", "mono", "-g")):
    """The inline builds are ES modules, which V8 knows by URL."""
    shutil.copytree(workloads.PROGRAMS / "typescript", folder / "src")
    kind = "module" if "inline" in build else "commonjs"
    (folder / "package.json").write_text(json.dumps({"type": kind}))
    run(*BUILDS[build], cwd=folder)
    # Without inlining, every function has a frame of its own.
    node = [need("node"), *workloads.NODE_SWITCHES, "--no-turbo-inlining", "dist/main.js", "0.5"]
    run("perf", "record", "-qN", "-o", "perf.data", *options, "--", *node, cwd=folder)


@pytest.fixture
def folder(can_record, tmp_path):
    (tmp_path / "my app").mkdir()
    return tmp_path / "my app"


def rewrite(folder, *options):
    report = json.loads(cli("--methods", "--json", *options, cwd=folder).stdout)
    warnings = [one for one in report["warnings"] if one["kind"] == "unused-source-map"]
    return folder / "perf.jit.data", [detail for one in warnings for detail in one["details"]]


def without_column(name):
    return re.sub(r":\d+$", "", name)


@pytest.mark.parametrize("build", BUILDS)
def test_functions_have_their_original_names_files_and_lines(folder, build):
    build_and_record(folder, build)
    output, warnings = rewrite(folder)
    assert not warnings
    stack = [
        f"JS:bucket {folder}/src/tax.ts:6",
        f"JS:price {folder}/src/main.ts:6",
        f"JS:Invoice {folder}/src/main.ts:11",
    ]
    in_hotspot = in_hotspots(output)
    for samples in (*(perf_samples(output, perf, stacks=True) for perf in PERFS), *in_hotspot):
        stacks = Counter(tuple(frame.name for frame in one.frames[:3]) for one in samples)
        assert list(map(without_column, stacks.most_common(1)[0][0])) == stack
    for samples in in_hotspot:
        in_bucket = [one.frames[0].line for one in samples if without_column(one.name) == stack[0]]
        # V8 chooses which instructions get a line, but it can only be one of the function's.
        known = {line for line in in_bucket if line.startswith("/")}
        assert known and known <= {f"{folder}/src/tax.ts:{line}" for line in BUCKETS_LINES}


def test_a_map_that_cannot_be_used_leaves_the_names_with_a_warning(folder):
    build_and_record(folder, "esbuild")
    source_map = folder / "dist/main.js.map"
    sound, built = source_map.read_bytes(), source_map.stat().st_mtime
    for reason, content, size, time in [
        ("it is not JSON", sound[:-20], len(sound) - 20, built),
        ("it is larger than 128 MiB", sound, 1 << 30, built),
        ("it is newer than the recording", sound, len(sound), built + 1e6),
        ("no such file", None, 0, 0),
    ]:
        source_map.unlink()
        if content:
            source_map.write_bytes(content)
            os.truncate(source_map, size)
            os.utime(source_map, (time, time))
        output, (warning,) = rewrite(folder)
        assert f"{source_map}: {reason}" in warning
        names = names_in(perf_samples(output))
        assert any(re.fullmatch(r"JS:\w \S.*/dist/main\.js:1:\d+", name) for name in names)
        assert not any(".ts:" in name for name in names)


@pytest.mark.parametrize("options", [DWARF, ("-g",)], ids=["real addresses", "no wall clock"])
def test_a_rebuild_is_noticed_also_in_a_copy_of_the_recording(folder, options):
    build_and_record(folder, "esbuild", options)
    output, warnings = rewrite(folder)
    assert not warnings and any("JS:bucket " in name for name in names_in(perf_samples(output)))
    run(*BUILDS["esbuild"], "--banner:js=//", cwd=folder)
    if "-k" in options:
        os.utime(folder / "perf.data")
    output, (warning,) = rewrite(folder)
    assert "newer than the recording" in warning
    assert not any(".ts:" in name for name in names_in(perf_samples(output)))
