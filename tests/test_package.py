"""What users get when they install it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jitinject
from docs import man_pages
from jitinject.support.report import HARMLESS, Kind
from tests.harness.checks import cli
from tests.harness.judges import run

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "fixtures" / "recordings" / "jvm" / "perf.data"


@pytest.mark.slow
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


def test_the_table_of_warnings_has_every_kind_and_says_which_fail_strict():
    rows = re.findall(r"^\| (`.*?) \| (✗?)", (ROOT / "docs/warnings.md").read_text("utf-8"), re.M)
    fails = {kind: bool(mark) for kinds, mark in rows for kind in re.findall(r"`(.*?)`", kinds)}
    assert fails == {kind: kind not in HARMLESS for kind in Kind}


def test_the_manuals_links_and_paths_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = page.read_text("utf-8")
        for file, anchor in re.findall(r"\]\(([^#):]*)#?([^):]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]
                assert anchor in anchors, (page.name, file, anchor)
        for path in re.findall(r"`([a-z_/]+/[a-z_]+\.py)`", text):
            assert (ROOT / path).exists() or (ROOT / "jitinject" / path).exists(), (page.name, path)


def test_the_readmes_sample_is_rewritten_and_drawn_without_a_warning(tmp_path):
    (sample,) = set(re.findall(r"-i (fixtures/[\w/.]+)", (ROOT / "README.md").read_text()))
    report = jitinject.inject(ROOT / sample, tmp_path / "perf.jit.data", force=True)
    assert not report.warnings and report.named_samples > 0.99 * report.samples
    words = [sys.executable, "-m", "jitinject", "flamegraph", "-f", "--json", "-i", ROOT / sample]
    drawn = json.loads(subprocess.run(words, cwd=tmp_path, capture_output=True).stdout)
    assert not drawn["warnings"] and drawn["methods"][0]["lines"]
