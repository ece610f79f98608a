"""Deno, Bun, Ruby, Mono and QEMU under plain `record`, and the JITs that can write no dump."""

import json
import os
import re
import subprocess

import pytest

from fixtures import workloads
from tests.harness.checks import cli, names_in
from tests.harness.judges import PERFS, in_hotspots, need, perf_samples
from tests.harness.recording import foretold
from tests.harness.worked import until_worked

HOT = {
    "deno": r"JS:\S*spin file://\S*/hot\.js:2:14",
    "bun": r"JSC-\w+: spin#\w+",
    "ruby": r"\[JIT\] fib@\S*/hot\.rb:2",
    "mono": r"Hot:Fib \(int\)",
    "qemu": r"guest-0x4000\w\w|spin.*",
}
OLD_RUBY = "/usr/bin/ruby"


@pytest.fixture
def record(can_record, tmp_path):
    def record(*command, **how):
        return cli("record", "--no-cache", "--", *command, cwd=tmp_path, **how)

    return record


def share_of(pattern, samples):
    return sum(bool(re.fullmatch(pattern, one.name)) for one in samples) / len(samples)


@pytest.mark.parametrize("runtime", HOT)
def test_a_runtime_needs_nothing_else(record, tmp_path, runtime):
    done = record(*workloads.program(runtime, tmp_path, "1"))
    warnings = [line for line in done.stderr.lower().splitlines() if b"warning" in line]
    lacks_frames = runtime in ("php", "qemu")  # Their JITs say nothing of their frames.
    assert [b"could not be followed" in line for line in warnings] == [True] * lacks_frames
    assert not list(tmp_path.glob("*.log"))
    output = tmp_path / "perf.jit.data"
    for samples in (*(perf_samples(output, perf) for perf in PERFS), *in_hotspots(output)):
        assert share_of(HOT[runtime], samples) > 0.3
    (process,) = json.loads(cli("inspect", "--json", "perf.data", cwd=tmp_path).stdout)["processes"]
    assert process["runtime"].lower() == runtime


def test_a_qemu_among_the_children_leaves_their_folder_alone(record, tmp_path):
    (tmp_path / "sub").mkdir()
    program = workloads.program("qemu", tmp_path / "sub", "0.5")
    before = set(tmp_path.glob("sub/*"))
    done = record("sh", "-c", 'cd sub && "$@" && ls', "sh", *program)
    assert done.stdout.decode().split() == sorted(one.name for one in before)
    assert share_of(HOT["qemu"], perf_samples(tmp_path / "perf.jit.data")) > 0.3


def test_mono_keeps_its_callers(record, tmp_path):
    record(*workloads.program("mono", tmp_path, "0.3"))
    samples = perf_samples(tmp_path / "perf.jit.data", stacks=True)
    in_fib = [one for one in samples if one.name == "Hot:Fib (int)"]
    from_main = [one for one in in_fib if "Hot:Main (string[])" in names_in([one])]
    assert len(from_main) > 0.9 * len(in_fib) > 0


@pytest.mark.parametrize(
    ("options", "name"),
    [("--yjit", HOT["ruby"]), ("--zjit", r"zjit::fib@.*")],
    ids=["YJIT", "ZJIT"],
)
def test_ruby_behind_a_shell_keeps_its_output_and_its_compiler(record, tmp_path, options, name):
    ruby, _, script = workloads.program("ruby", tmp_path)
    assert record("sh", "-c", f"{ruby} {options} {script} 0.5").stdout == b"done\n"
    assert share_of(name, perf_samples(tmp_path / "perf.jit.data")) > 0.3


def test_a_ruby_that_turns_its_jit_on_itself_gets_names(record, tmp_path):
    ruby, _, script = workloads.program("ruby", tmp_path)
    done = record(ruby, "-e", f"RubyVM::YJIT.enable; load '{script}'", "0.5")
    assert done.stdout == b"done\n" and b"RUBYOPT=--yjit" in done.stderr
    assert share_of(HOT["ruby"], perf_samples(tmp_path / "perf.jit.data")) > 0.3


def test_a_ruby_that_refuses_the_switch_still_runs_even_as_a_child(record):
    if not subprocess.run([need(OLD_RUBY), "--yjit-perf", "-e1"], capture_output=True).returncode:
        pytest.skip("the system's Ruby has the switch")
    assert record(OLD_RUBY, "-e", "p 1").stdout == b"1\n"
    assert record(need("ruby"), "-e", f"exec '{OLD_RUBY}', '-e', 'p 2'").stdout == b"2\n"


@pytest.mark.parametrize(
    "words",
    [
        ["-e", "p ARGV, $0, STDIN.read, ENV.keys.grep(/JITINJECT_R/)", "--", "", "é -r./x", ""],
        ["-r./loud", "-e", "p 1"],
        ["-C", "below", "-e", "p Dir.pwd"],
        ["-v", "-e", "p 1"],
        ["--disable-yjit", "-e", "p RubyVM::YJIT.enabled?"],
        ["-e", "p RubyVM::YJIT.enabled?"],
        ["-e", "print 1; p RubyVM::YJIT.enable(stats: false), RubyVM::YJIT.enabled?"],
        ["zjit.rb"],
        [],
    ],
    ids=[
        "arguments",
        "-r",
        "-C",
        "-v",
        "no JIT",
        "stays off",
        "turned on",
        "shebang",
        "script from a pipe",
    ],
)
def test_ruby_does_what_it_does_unrecorded(record, tmp_path, words):
    (tmp_path / "below").mkdir()
    (tmp_path / "loud.rb").write_text("puts 'required'\n")
    (tmp_path / "zjit.rb").write_text("#!/usr/bin/ruby --zjit\np 3\n")
    command = [need("ruby"), *words]
    plain = workloads.call(*command, input=b"p 4\n", cwd=tmp_path)
    assert plain and record(*command, input=b"p 4\n").stdout == plain


def test_a_bun_that_refuses_the_variables_runs_without_them(record, tmp_path):
    bun = tmp_path / "bun"
    bun.write_text('#!/bin/sh\n[ -z "$BUN_JSC_useJITDump" ] && echo ran\n')
    bun.chmod(0o755)
    done = record(bun, "app.js")
    assert done.stdout == b"ran\n" and b"Use a newer Bun" in done.stderr


def test_deno_keeps_the_users_flags(record):
    environment = {**os.environ, "DENO_V8_FLAGS": "--expose-gc"}
    done = record(need("deno"), "eval", "console.log(typeof gc)", env=environment)
    assert done.stdout == b"function\n"


LUA = "local x = 0 while os.clock() < {} do for i = 1, 1e6 do x = x + i end end"
CANNOT = b"%s, as commonly built, cannot write a jitdump"


def test_luajit_is_said_to_write_no_dump_beforehand_and_by_a_rewrite(record, tmp_path):
    said = record(need("luajit"), "-e", LUA.format(0.2)).stderr
    assert (CANNOT % b"LuaJIT").decode() in foretold(said)
    said = cli(cwd=tmp_path).stderr
    assert CANNOT % b"LuaJIT" in said and b"jitinject record" not in said


def test_luajit_is_said_to_write_no_dump_before_attaching(can_record, tmp_path):
    with subprocess.Popen([need("luajit"), "-e", LUA.format(60)]) as lua:
        try:
            workloads.call(*until_worked(lua.pid, 0.1))
            command = ["-p", lua.pid, "--", *until_worked(lua.pid, 0.1)]
            said = cli("record", "--no-cache", *command, cwd=tmp_path).stderr
        finally:
            lua.kill()
    assert (CANNOT % b"LuaJIT").decode() in foretold(said)
