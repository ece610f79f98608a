"""No output of any command costs the user a file."""

import gzip

import pytest

from jitinject import JitinjectError
from jitinject.support.store.replacing import Output, check_output
from tests.harness.bench import contents
from tests.support.test_safe_output import NEW

PRECIOUS = {
    "run.sh": b"#!/bin/sh\nexec true\n",
    "tool.html": b"\x7fELF a program under a page's name",
    "app.js": b"console.log(1)\n",
    "train.data": b"1,2,3\n",
    "table.csv.gz": gzip.compress(b"1,2,3\n"),
    "jit-7.dump": b"DTiJ\1\0\0\0",
    "perf-7.map": b"7f00 10 spin\n",
}


@pytest.mark.parametrize("kind", Output)
@pytest.mark.parametrize("name", PRECIOUS)
def test_a_program_or_other_data_is_not_replaced(tmp_path, kind, name):
    (tmp_path / name).write_bytes(PRECIOUS[name])
    (tmp_path / "link").symlink_to(name)
    for output in (name, "link"):
        with pytest.raises(JitinjectError, match=r"would replace.*--where"):
            check_output(str(tmp_path / output), kind, option="--where")


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "-o app.js",
        "archive -i perf.data -o app.js",
        "archive -i perf.jit.data -o perf.data",
        "flamegraph -o run.sh",
        "flamegraph -i perf.jit.data -o perf.data",
        "record -o run.sh touch started",
        "record -o notes touch started",
        "record --flamegraph ./run.sh touch started",
        "record --flamegraph in.html touch started in.html",
        "record -o new.data --flamegraph perf.data touch started",
        "record -o new.data --flamegraph new.jit.data touch started",
        "record --flamegraph -- touch started",
    ],
)
def test_each_command_refuses_before_it_does_anything(bench, words):
    bench.inject(NEW)
    others = {"in.html": b"<p>read by the command", "notes": b"PERFILE2", "notes.old": b"mine"}
    for name, data in (PRECIOUS | others).items():
        (bench.folder / name).write_bytes(data)
    before = contents(bench.folder)
    done = bench.command(*words.split())
    assert b"would replace" in done.stderr or b"a file of its own" in done.stderr
    assert done.returncode and contents(bench.folder) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("", "tmp.X1"),
        ("flamegraph", "tmp.X1"),
        ("flamegraph", "out.folded"),
        ("archive -i perf.jit.data", "tmp.X1"),
        ("archive -i perf.jit.data", "out.gz"),
    ],
)
def test_a_script_may_write_into_a_temporary_file_again_and_again(bench, command, name):
    bench.inject(NEW)
    (bench.folder / name).touch()
    for _ in range(2):
        done = bench.command(*command.split(), "-o", name)
        assert done.returncode == 0, done.stderr
        assert (bench.folder / name).stat().st_size
