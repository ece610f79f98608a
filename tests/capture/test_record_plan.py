"""What `record` makes of its command line, before anything is recorded."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from jitinject import machines
from jitinject.capture import call_graphs
from jitinject.capture.defaults import default_options
from jitinject.capture.options import grammar_in, split
from jitinject.capture.programs import commands_behind, programs_behind
from jitinject.runtimes import cpython, wasmtime
from jitinject.runtimes.runtime import Launch
from tests.harness.judges import PERFS, need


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
    assert defaults(grammar, "-e cycles:u", "dwarf")["--freq"] == "249"
    for line in ("-F 99", "-c 1000", "-e sched:sched_switch"):
        assert "--freq" not in defaults(grammar, line, "dwarf")
    assert "--freq" not in defaults(grammar, "-g", "fp")


def test_a_copy_of_another_size_keeps_the_other_defaults(grammar):
    ours = defaults(grammar, "", "dwarf,32768")
    del ours["--call-graph"]
    assert defaults(grammar, "--call-graph dwarf,32768", "dwarf,32768") == ours


def launch(*command):
    return Launch(command, {}, Path("/tmp"), Path("/tmp"), programs=programs_behind(command))


@pytest.mark.parametrize(
    ("script", "runs_python"),
    [
        ("#!/usr/bin/env -S python3 -u\n", True),
        ('#!/bin/bash\ncd "$(dirname "$0")" && exec .venv/bin/python app.py\n', True),
        ("#!/bin/sh\nif true; then\n  A=1 timeout 5 \\\n    uv run python3 app.py; fi\n", True),
        ("#!/bin/sh\n# python3 app.py\necho python3; ./app\n", False),
        ("#!/bin/sh\necho 'a quote\nover two lines'\n./start again\n", False),
    ],
)
def test_python_is_found_behind_a_script(tmp_path, monkeypatch, script, runs_python):
    monkeypatch.chdir(tmp_path)
    Path("start").write_text(script)
    Path("start").chmod(0o755)
    for command in (["./start"], ["nice", "-n", "5", "./start"], ["sh", "-ec", "true; ./start"]):
        assert any(name.startswith("python") for name in programs_behind(command)) == runs_python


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


@pytest.mark.parametrize("line", ["java Main", "node app.js", "sh -c $PROGRAM", "true"])
def test_every_command_gets_copies_unless_the_user_has_chosen(monkeypatch, line):
    monkeypatch.setattr(machines, "UNWOUND", [os.uname().machine])
    ours = call_graphs.chosen(planned(line))
    assert (ours.call_graph, ours.is_unwound) == ("dwarf,65528", True)
    theirs = call_graphs.chosen(planned(line, call_graph="fp"))
    assert (theirs.call_graph, theirs.is_unwound) == ("fp", False)


def test_another_machine_keeps_frame_pointers_and_is_told(monkeypatch):
    monkeypatch.setattr(machines, "UNWOUND", ["another"])
    java = call_graphs.chosen(planned("java Main"))
    assert java.call_graph == "fp" and "Interpreter" in java.warnings[0].advice


@pytest.mark.parametrize("call_graph", ["dwarf,65528", "fp"])
def test_python_gets_no_switch_and_a_warning_without_copied_stacks(call_graph):
    launch = call_graphs.chosen(planned("/absent/python3 app.py", call_graph=call_graph))
    enabled = cpython.enable(replace(launch, is_read=launch.is_unwound))
    assert enabled.environment == launch.environment
    assert bool(enabled.warnings) == (call_graph == "fp")
