"""What users get when they install it, and what they may rely on."""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import elfgen
import jitinject
from docs import man_pages
from tests.judges import run
from tests.live.checks import cli

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "fixtures" / "recordings" / "jvm" / "perf.data"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(tmp_path, origin):
    pip, source = [sys.executable, "-m", "pip", "--quiet"], f"git+file://{ROOT}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (source,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", tmp_path / "site", source)
    environment = {
        **os.environ,
        "PYTHONPATH": str(tmp_path / "site"),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    how = {"cwd": tmp_path, "env": environment}
    where = run(sys.executable, "-c", "import jitinject; print(jitinject.__file__)", **how)
    assert where.startswith(bytes(tmp_path))
    program = tmp_path / "site" / "bin" / "jitinject"
    assert json.loads(run(program, "-i", DEMO, "--json", **how))["named_samples"] > 100
    assert Path(run(program, "jvm-agent", **how).decode().strip()).read_bytes()[:4] == b"\x7fELF"


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_loads_no_heavy_library(flag):
    words = [sys.executable, "-X", "importtime", "-m", "jitinject", flag]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "click" in loaded and not loaded & {
        "numpy",
        "construct",
        "rich",
        "elftools",
        "zstandard",
    }


def test_the_shell_completes_commands():
    asked = {
        "_JITINJECT_COMPLETE": "bash_complete",
        "COMP_WORDS": "jitinject ins",
        "COMP_CWORD": "1",
    }
    assert cli(env={**os.environ, **asked}).stdout == b"plain,inspect\n"


def test_the_man_pages_are_those_of_the_commands():
    stored = {page.name: page.read_text() for page in man_pages.FOLDER.iterdir()}
    assert stored == man_pages.pages(), "run python -m docs.man_pages"


def test_the_released_interface_is_still_there(tmp_path):
    """Add to these lists; never take from them."""

    def has(found, wanted):
        return set(wanted.split()) <= set(found)

    assert has(jitinject.__all__, "Files JitinjectError Notice ProcessReport Report inject")
    assert has(elfgen.__all__, "TEXT_OFFSET Function Lines Machine Target build")
    assert has(
        inspect.signature(jitinject.inject).parameters,
        "input output dumps elf_dir all_code pack pids compress build_ids all_build_ids cache "
        "cache_dir cache_size max_errors low_memory force files progress",
    )
    fields = [field.name for field in dataclasses.fields(elfgen.Function)]
    assert fields[:7] == ["name", "size", "code", "offset", "lines", "eh_frame", "column"]
    report = json.loads(cli("-j", "-f", "-v", "-i", DEMO, "--json", cwd=tmp_path).stdout)
    assert has(
        report,
        "input output elf_dir elf_files elf_bytes samples jit_samples named_samples late_samples "
        "build_ids_added cache_dir cached_binaries processes warnings seconds",
    )
    keys = "pid name dumps loads selected remaps_trimmed jit_samples named_samples"
    assert has(report["processes"][0], keys)
