"""Which text `--source` shows, and which it refuses."""

import json
import os
import time
import zipfile

import pytest

from jitinject.commands.flamegraph import flamegraph
from tests.harness.builders.story import ARENA, Story, write_files

CART = """import os

PASSWORD = "hunter2"
def total(items):
    # Add them up.
    return sum(
        items,
    )

def unsampled():
    pass
"""
JAVA = """package %s;

class List {
    int size(int a,
             int b) {
        return %d;
    }
}
"""
TOTAL = dict(enumerate(CART.split("\n")[3:8], 4))


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def save(path, text, mode=0o644):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    os.utime(path, (1e9, 1e9))
    os.chmod(path, mode)
    return os.path.abspath(path)


@pytest.fixture
def listings(tmp_path):
    def of(*sampled, folders=()):
        """Takes a method, a file and a line for each. Returns its lines, or the objection."""
        story = Story()
        story.start()
        for number, (name, file, line) in enumerate(sampled):
            story.load(name, ARENA + 0x100 * number, lines=[(0, line, str(file))])
            story.sample(ARENA + 0x100 * number)
        write_files(tmp_path, story.files())
        recording, page = str(tmp_path / "perf.data"), str(tmp_path / "page.html")
        study = flamegraph([recording], page, source=True, source_dirs=folders).study
        names = [method.name for method in study.inputs[0].frames.methods]
        found = (study.listings[names.index(name), str(file)] for name, file, _ in sampled)
        return [one.objection or one.lines for one in found]

    return of


def total_in(path, line=6):
    return f"py::total:{path}", path, line


@pytest.mark.parametrize(
    "saved", [CART, CART.replace("\n", "\r\n"), "\ufeff" + CART, CART.replace("import os", "\f")]
)
def test_only_the_sampled_method_is_taken_however_the_file_was_saved(listings, saved):
    assert listings(total_in(save("cart.py", saved))) == [TOTAL]


def test_of_the_top_level_only_the_sampled_lines_are_taken(listings):
    path = save("cart.py", CART)
    assert listings((f"py::<module>:{path}", path, 1)) == [{1: "import os"}]


def test_a_file_that_was_written_since_is_refused(listings):
    path = save("cart.py", CART)
    os.utime(path, (time.time() + 60,) * 2)
    assert listings(total_in(path)) == [f"{path} has been written since it was recorded"]


@pytest.mark.parametrize("edited", ["\n\n\n\n" + CART, "\n" + CART, "def total(): pass"])
def test_an_old_file_in_which_the_lines_have_moved_is_refused(listings, edited):
    (objection,) = listings(total_in(save("cart.py", edited)))
    assert "at other lines" in objection


def test_a_checkout_elsewhere_serves_only_for_its_own_files(listings):
    save("../checkout/shop/cart.py", CART)
    own, library = total_in("/app/shop/cart.py"), total_in("/app/site-packages/x/cart.py")
    found = listings(own, library, folders=["../checkout"])
    assert found[0] == TOTAL and "not found" in found[1]


def test_of_two_different_files_that_could_be_it_neither_is_shown(listings):
    save("one/cart.py", CART)
    save("two/cart.py", CART.replace("sum", "max"))
    assert "it could be" in listings(total_in("/app/cart.py"))[0]
    assert listings(total_in("/app/cart.py"), folders=["one"]) == [TOTAL]


def test_the_package_tells_java_files_of_one_name_apart(listings):
    save("src/main/java/a/List.java", JAVA % ("a", 1))
    with zipfile.ZipFile(save("lib/b-1.0-sources.jar", ""), "w") as jar:
        jar.writestr("b/List.java", JAVA % ("b", 2))
    os.utime("lib/b-1.0-sources.jar", (1e9, 1e9))
    a, b, c = listings(*((f"{package}.List.size", "List.java", 6) for package in "abc"))
    assert (list(a), a[6].strip(), b[6].strip()) == ([4, 5, 6, 7], "return 1;", "return 2;")
    assert "not found" in c


def test_a_source_map_brings_the_text_of_a_file_that_is_gone(listings):
    text = "// types\nfunction tax() {\n  return 1;\n}\n"
    content = {"sources": ["../src/tax.ts"], "sourcesContent": [text], "mappings": ""}
    save("dist/main.js.map", json.dumps(content))
    path = os.path.abspath("src/tax.ts")
    assert list(*listings((f"JS:tax {path}:2:13", path, 3))) == [2, 3, 4]


@pytest.mark.parametrize("kind", ["private", "outside", "linked", "no source", "fifo", "home"])
def test_a_recording_cannot_make_root_show_a_foreign_file(listings, kind, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    os.chmod("..", 0o700)
    path = save("../cart.py" if kind in ("outside", "linked") else "cart.py", CART)
    if kind == "private":
        os.chmod(path, 0o640)
    elif kind in ("linked", "no source"):
        os.symlink(path if kind == "linked" else save("shadow", CART), "link.py")
        path = os.path.abspath("link.py")
    elif kind == "fifo":
        os.mkfifo(path := os.path.abspath("pipe.py"))
    elif kind == "home":
        monkeypatch.setattr("pwd.getpwuid", lambda uid: type("User", (), {"pw_dir": "."}))
    (objection,) = listings(total_in(path), folders=["."] * (kind in ("linked", "no source")))
    assert isinstance(objection, str)
    if kind in ("private", "outside", "home"):
        assert listings(total_in(path), folders=[os.path.dirname(path)]) == [TOTAL]


def test_the_terminal_has_the_text_as_text_and_the_page_none_unasked(bench, story):
    path = save(str(bench.folder / "cart.py"), CART.replace("sum(", "sum(\x1b[31m"))
    story.load(f"py::total:{path}", ARENA, lines=[(0, 6, path)])
    story.sample(ARENA)
    bench.write(story)
    said = bench.command("flamegraph", "--source").stderr
    assert b"cart.py:6 100.0%   return sum(\\x1b[31m\n" in said
    assert flamegraph([str(bench.input)], "page.html").study.listings is None
    assert b"does not exist" in bench.command("flamegraph", "--source-dir", "none").stderr
