"""Each option and command that a message names exists for the command that prints the message.

A command can print the texts of all definitions that its function mentions, directly or through
others. An option belongs to the program that its sentence names before it, or else to that command.
"""

import ast
import re
import subprocess
from functools import cache

import click
import pytest

from fixtures.release import ROOT
from jitinject.capture.options import grammar_in
from jitinject.cli.commands import jitinject
from tests.harness.judges import need

pytestmark = pytest.mark.slow

OTHER_PROGRAMS = (
    r"perf|hotspot|go|java|python|php|ruby|luajit|mono|wasmtime|qemu-system|ulimit|uname|Node"
)
WORDS = re.compile(
    rf"(?P<end>[.;] )|(?P<record>\b(?:perf record|[Rr]ecord(?:ed)?)\b)"
    rf"|(?P<ours>(?:`|: |\$\(|^ +)jitinject\b(?: (?P<command>[a-z][a-z-]+))?)"
    rf"|(?P<other>\b(?:{OTHER_PROGRAMS}) )"
    r"|(?<![\w-])(?P<option>--[a-z][a-z-]*[a-z]|-[a-zA-Z](?![\w:-]))",
    re.MULTILINE,
)
NEVER_PRINTED = {
    # Its own recording is the user's, and it has no range of time.
    "record": {
        "formats.perfdata.opening": "-f",
        "profile.selection": "--time",
        "commands.flamegraph": "--diff",
    },
    # An ELF folder of its own is a new one, in a new temporary folder.
    "flamegraph": {"support.store.elf_folder": "--elf-dir"},
}
"""By command and module, the options in texts that the command mentions but cannot print."""
ONLY_WITH_THE_OPTION = {"support.report": "--max-errors", "codemap.binaries.cache": "--cache-size"}
"""Shared classes print these only for a command that gives them the option's value."""


@cache
def definitions(module):
    """Returns the statements that define each name, and where each imported name comes from."""
    path = ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not module.startswith("jitinject") or not path.exists():
        return {}, {}
    tree = ast.parse(path.read_text())
    own = {}
    for statement in tree.body:
        targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
        own |= {getattr(one, "name", getattr(one, "id", "")): statement for one in targets}
    imported = {}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            imported.setdefault(alias.asname or alias.name, []).append((node.module, alias.name))
    return own, imported


def parts_of(node):
    """Like `ast.walk`, without annotations, decorators, docstrings and the pieces of f-strings."""
    yield node
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list"):
            for child in value if isinstance(value, list) else [value]:
                is_piece = isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)
                if isinstance(child, ast.AST) and not is_piece:
                    yield from parts_of(child)


def text_of(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(text_of(part) or "X " for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@cache
def contents(module, name):
    """Returns the names that a definition mentions, each with its module, and its sentences."""
    own, imported = definitions(module)
    mentioned = set(imported.get(name, ()))
    texts = []
    for node in parts_of(own[name]) if name in own else ():
        if isinstance(node, ast.Name):
            mentioned.add((module, node.id))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            mentioned |= {(".".join(one), node.attr) for one in imported.get(node.value.id, ())}
        elif (text := text_of(node)) and re.search(r"(^| )[A-Za-z][a-z]+ [a-z-]", text):
            texts.append(text)
    return mentioned, texts


def messages_of(function):
    pending = {(function.__module__, function.__name__)}
    seen = set(pending)
    while pending:
        module, name = pending.pop()
        mentioned, texts = contents(module, name)
        yield from ((module, text) for text in texts)
        pending |= mentioned - seen
        seen |= mentioned


@cache
def options_of(command):
    context = click.Context(command)
    names = {name for one in command.get_params(context) for name in one.opts + one.secondary_opts}
    if command.name == "record":
        said = subprocess.run([need("perf"), "record", "-h"], capture_output=True, text=True)
        names |= set(grammar_in(said.stderr))
    return names


def unknown_words(text, printer):
    owner = printer
    for word in WORDS.finditer(text):
        if word["end"]:
            owner = printer
        elif word["record"]:
            owner = jitinject.commands["record"]
        elif word["other"]:
            owner = None
        elif word["ours"]:
            owner = jitinject.commands.get(word["command"]) if word["command"] else jitinject
            if not owner:
                yield word["command"]
        elif owner and word["option"] not in options_of(owner):
            yield word["option"]


def all_commands(group):
    yield group
    for command in getattr(group, "commands", {}).values():
        yield from all_commands(command)


@pytest.mark.parametrize("command", list(all_commands(jitinject)), ids=lambda one: one.name)
def test_a_command_advises_only_what_exists(command):
    function = getattr(command.callback, "__wrapped__", command.callback)
    excused = ONLY_WITH_THE_OPTION | NEVER_PRINTED.get(command.name, {})
    faults = [
        f"{word} in {module}: {text}"
        for module, text in messages_of(function)
        for word in unknown_words(text, command)
        if word not in excused.get(module.removeprefix("jitinject."), "").split()
    ]
    assert not faults, "\n".join(faults)


def test_the_check_finds_wrong_advice():
    flamegraph = jitinject.commands["flamegraph"]
    text = "Try --low-memory or -q. Record with -F or --fast. Run `jitinject draw`, or perf top -x."
    assert list(unknown_words(text, flamegraph)) == ["--low-memory", "--fast", "draw"]
    texts = [text for _, text in messages_of(flamegraph.callback)]
    assert any("Give the dump with --dump" in text for text in texts)
