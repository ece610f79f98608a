"""Finds the programs that a command will run, as far as reading it can tell.

`./train.sh` may be a shell script that calls `timeout 60 pytest`, whose first line names Python.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile, groupby

from jitinject.support.processes import text_of

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
WRAPPERS = (
    *("chrt", "command", "env", "exec", "ionice", "nice", "nohup", "numactl", "setsid", "stdbuf"),
    *("eval", "sudo", "taskset", "time", "timeout", "xargs"),
)
"""They run the first of their arguments that is a program."""
RUNNERS = ("conda", "hatch", "micromamba", "pdm", "pipenv", "pipx", "pixi", "poetry", "uv")
"""These are wrappers too, except that they have a PATH of their own."""
MOST_COMMANDS = 500

_BEFORE_COMMAND = re.compile(r"\w+=.*|if|then|else|elif|while|until|do|[!{]", re.DOTALL)


def commands_behind(command: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """Returns `command`, and the commands that it starts through wrappers and scripts."""
    commands = [tuple(command)] if command else []
    for words in commands:
        for started in _started_by(words, shutil.which(words[0])):
            if started and started not in commands and len(commands) < MOST_COMMANDS:
                commands.append(started)
    return tuple(commands)


def programs_behind(command: Sequence[str]) -> frozenset[str]:
    """Returns the file names of the programs that `command` runs, and of their links' targets."""
    programs = [program for program, *_ in commands_behind(command)]
    programs += [os.path.realpath(path) for path in map(shutil.which, programs) if path]
    return frozenset(map(os.path.basename, programs))


def _started_by(words: tuple[str, ...], path: str | None) -> Iterator[tuple[str, ...]]:
    name = os.path.basename(words[0])
    if name in (*WRAPPERS, *RUNNERS):
        yield tuple(dropwhile(lambda word: not _is_program(word), words[1:]))
    elif name in SHELLS:
        operand = next((word for word in words[1:] if not word.startswith("-")), "")
        is_text = any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words[1:3])
        for started in _commands_in(operand if is_text else text_of(operand)):
            yield started if is_text else _beside(operand, started)
    elif path and (text := text_of(path)).startswith("#!"):
        yield (*text[2:].partition("\n")[0].split(), path)


def _beside(script: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """Takes `$SOME_FOLDER/run.sh` for the run.sh in the folder of `script`, if there is one."""
    folder = os.path.dirname(os.path.realpath(script))
    found = []
    for word in words:
        sibling = os.path.join(folder, os.path.basename(word))
        is_meant = word.startswith("$") and "/" in word and shutil.which(sibling)
        found.append(sibling if is_meant else word)
    return tuple(found)


def _is_program(word: str) -> bool:
    name = os.path.basename(word)
    return bool(shutil.which(word)) or name in RUNNERS or name.startswith("python")


def _commands_in(script: str) -> Iterator[tuple[str, ...]]:
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # a quote that spans lines
            for is_between, words in groupby(list(lexer), lambda word: not word.strip(";&|()")):
                if not is_between:
                    yield tuple(dropwhile(_BEFORE_COMMAND.fullmatch, words))
