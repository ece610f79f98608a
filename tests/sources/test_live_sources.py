"""`record --source` on real runtimes."""

import shutil

from fixtures import java_compiler, workloads
from jitinject.commands.flamegraph import flamegraph
from tests.harness.checks import cli
from tests.harness.judges import need, run
from tests.runtimes.test_live_source_maps import BUILDS

EXTENSION = """static inline __attribute__((always_inline)) long mix(long x) {
    return x * x % 1000003 + 7;
}

long crunch(long x) {
    for (int i = 0; i < 1000000; i++) x = mix(x);
    return x;
}
"""
CALLER = """import ctypes, time

def work(library):
    while time.process_time() < 1:
        library.crunch(3)

work(ctypes.CDLL("./libcrunch.so"))
"""


def said(folder, *command):
    words = ["record", "--source", "--flamegraph", "page.html", "--", *command]
    return cli(*words, cwd=folder).stderr.decode()


def test_an_extension_with_its_source_is_the_readers_own_code(can_record, tmp_path):
    (tmp_path / "crunch.c").write_text(EXTENSION)
    (tmp_path / "app.py").write_text(CALLER)
    run("gcc", "-g", "-O2", "-shared", "-o", "libcrunch.so", "crunch.c", cwd=tmp_path)
    _, first, line, *_ = said(tmp_path, need("python3.13"), "app.py").splitlines()
    assert first.endswith("mix  (libcrunch.so)") and line.endswith("return x * x % 1000003 + 7;")

    def stacks():
        return cli("flamegraph", "--frames", "source", "-o", "-", cwd=tmp_path).stdout

    assert b"app.py;crunch;mix " in stacks()
    (tmp_path / "crunch.c").touch()
    again = cli("flamegraph", "--source", cwd=tmp_path).stderr
    assert b"has been written since libcrunch.so was built" in again
    (tmp_path / "crunch.c").unlink()
    assert b"crunch;" not in stacks()


def test_typescript_comes_from_its_map_when_the_sources_are_not_deployed(can_record, tmp_path):
    shutil.copytree(workloads.PROGRAMS / "typescript", tmp_path / "src")
    run(*BUILDS["esbuild"], cwd=tmp_path)
    shutil.rmtree(tmp_path / "src")
    assert "Math.sqrt(amount + step)" in said(tmp_path, need("node"), "dist/main.js", "1")


def test_the_jdks_methods_come_from_its_own_archive(can_record, tmp_path, monkeypatch):
    """The working folder holds other copies of some of those files."""
    home = java_compiler.jdk("jdk-newest").removesuffix("/bin/java")
    said(tmp_path, f"{home}/bin/java", *java_compiler.javac_arguments(tmp_path))
    monkeypatch.chdir(tmp_path)
    listings = flamegraph(["perf.data"], "page.html", source=True).study.listings.values()
    shown = [one for one in listings if one.lines]
    assert len(shown) > 0.8 * len(listings) and all("src.zip!/" in one.origin for one in shown)
