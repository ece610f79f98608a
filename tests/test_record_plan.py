"""What `record` makes of its command line, before anything is recorded."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from jitinject.capture import call_graphs
from jitinject.capture.defaults import default_options
from jitinject.capture.options import grammar_in, split
from jitinject.capture.programs import commands_behind, programs_behind
from jitinject.runtimes import cpython, jvm, wasmtime
from jitinject.runtimes.runtime import Launch
from tests.judges import PERFS, need


@pytest.fixture(scope="module", params=PERFS)
def grammar(request):
    usage = subprocess.run([need(request.param), "record", "-h"], capture_output=True, text=True)
    return grammar_in(usage.stderr)


@pytest.mark.parametrize(
    ("line", "options", "command"),
    [
        ("-z node app.js", "--compression-level", "node app.js"),
        ("-z3 -T node -p 1", "--compression-level=3 --timestamp", "node -p 1"),
        ("-ag -- -x", "--all-cpus -g", "-x"),
        ("-gF 99 -ecycles ls -a", "-g --freq=99 --event=cycles", "ls -a"),
        ("--call-g dwarf --switch-output ls", "--call-graph=dwarf --switch-output", "ls"),
        ("--filter -a --no-inherit ls", "--filter=-a --no-inherit", "ls"),
        ("-D -1 --user-regs=ip", "--delay=-1 --user-regs=ip", ""),
        ("--unheard-of -Y1 ls", "--unheard-of -Y1", "ls"),
    ],
)
def test_options_are_read_as_perf_reads_them(grammar, line, options, command):
    given, rest = split(line.split(), grammar)
    assert ([option.word for option in given], rest) == (options.split(), command.split())


def defaults(grammar, line, call_graph=None):
    options = default_options(split(line.split(), grammar)[0], call_graph, grammar)
    return {option.name: option.value for option in options}


def test_the_clock_is_left_alone_for_hardware_traces_and_for_the_user(grammar):
    assert defaults(grammar, "-e cycles")["--clockid"] == "mono"
    for line in ("-e intel_pt//u", "-e cycles -e cs_etm/@tmc_etr0/", "-gk boottime"):
        assert "--clockid" not in defaults(grammar, line)


def test_copied_stacks_get_a_lower_rate_unless_the_user_counts_otherwise(grammar):
    assert defaults(grammar, "-e cycles:u", "dwarf")["--freq"] == "499"
    for line in ("-F 99", "-c 1000", "-e sched:sched_switch", "-g"):
        assert "--freq" not in defaults(grammar, line, "dwarf")


def launch(*command):
    return Launch(command, {}, Path("/tmp"), Path("/tmp"), programs=programs_behind(command))


@pytest.mark.parametrize(
    ("script", "copies_stacks"),
    [
        ("#!/usr/bin/env -S python3 -u\n", True),
        ('#!/bin/bash\ncd "$(dirname "$0")" && exec .venv/bin/python app.py\n', True),
        ("#!/bin/sh\nif true; then\n  A=1 timeout 5 \\\n    uv run app.py; fi\n", True),
        ('#!/bin/sh\n"$PYTHON" app.py | tee log\n', True),
        ("#!/bin/sh\n# python3 app.py\necho python3; ./app\n", False),
        ("#!/bin/sh\npython3 prepare.py\njava -jar app.jar\n", False),
        ("#!/bin/sh\necho 'a quote\nover two lines'\n./start again\n", False),
    ],
)
def test_python_is_found_behind_a_script(tmp_path, monkeypatch, script, copies_stacks):
    monkeypatch.chdir(tmp_path)
    Path("start").write_text(script)
    Path("start").chmod(0o755)
    for command in (["./start"], ["nice", "-n", "5", "./start"], ["sh", "-ec", "true; ./start"]):
        assert bool(call_graphs.for_command(launch(*command)).call_graph) == copies_stacks


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("app.wasm compile", "--profile=jitdump app.wasm compile"),
        ("--dir . app.wasm", "--profile=jitdump --dir . app.wasm"),
        ("run app.wasm", "run --profile=jitdump app.wasm"),
        ("serve app.wasm", "serve --profile=jitdump app.wasm"),
        ("run --profile=guest app.wasm", None),
        ("compile app.wasm", None),
        ("wast a.wast", None),
        ("", None),
    ],
)
def test_only_a_wasmtime_that_runs_a_module_gets_the_flag(line, changed):
    enabled = wasmtime.enable(launch("wasmtime", *line.split()))
    assert enabled.command == ("wasmtime", *(changed or line).split())


def planned(line, **wanted):
    command = tuple(shlex.split(line))
    return replace(launch(*command), commands=commands_behind(command), **wanted)


@pytest.fixture
def java_copies(monkeypatch):
    monkeypatch.setattr(jvm, "RUNTIME", jvm.RUNTIME._replace(stack_copy=60_000))
    monkeypatch.setattr(call_graphs, "UNWOUND_MACHINE", os.uname().machine)


@pytest.mark.parametrize(
    ("script", "by_default", "for_methods"),
    [
        ("java -jar app.jar", None, "dwarf,60000"),
        ('exec "$JAVA_HOME/bin/java" Main', None, "dwarf,60000"),
        ('node gen.js; exec "$JAVACMD" Main', None, "dwarf,60000"),
        (r'node gen.js; eval exec "\"$_RUNJAVA\"" Main', None, "dwarf,60000"),
        ('node gen.js; exec "$HERE/sibling" Main', None, "dwarf,60000"),
        ('exec "$PROGRAM"', None, "dwarf,60000"),
        ("python3 a.py; java Main", None, "dwarf,60000"),
        ("python3 a.py; node b.js", None, "dwarf,32768"),
        ("python3 a.py", "dwarf,32768", "dwarf,32768"),
        ("node b.js $JAVA_HOME", None, None),
    ],
)
def test_the_call_graph_suits_all_runtimes_of_a_script(
    tmp_path, java_copies, script, by_default, for_methods
):
    for name, text in {"start": script, "sibling": 'java "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    def chosen(**wanted):
        return call_graphs.for_command(planned(f"{tmp_path}/start", **wanted)).call_graph

    assert (chosen(), chosen(methods=True)) == (by_default, for_methods)
    assert chosen(methods=True, wall=True) == (for_methods or "dwarf,32768")
    assert chosen(methods=True, call_graph="fp") == "fp"


def test_another_machine_keeps_frame_pointers_for_java_and_is_told(java_copies, monkeypatch):
    monkeypatch.setattr(call_graphs, "UNWOUND_MACHINE", "another")
    java = call_graphs.for_command(planned("java Main", methods=True))
    assert java.call_graph is None and "Interpreter" in java.warnings[0].advice
    python = call_graphs.for_command(planned("python3 app.py", methods=True))
    assert (python.call_graph, python.warnings) == ("dwarf,32768", ())


@pytest.mark.parametrize(
    ("words", "is_switched_on", "is_warned"),
    [
        ("-X perf app.py", False, False),
        ("app.py -X perf -I", True, False),
        ("-u -W error -sI app.py", True, True),
        ("-I -X perf_jit app.py", True, False),
        ("-m tool -E", True, False),
    ],
)
def test_pythons_own_flags_are_heeded(words, is_switched_on, is_warned):
    enabled = cpython.enable(planned(f"/absent/python3 {words}"))
    assert ("PYTHON_PERF_JIT_SUPPORT" in enabled.environment) == is_switched_on
    assert bool(enabled.warnings) == is_warned
