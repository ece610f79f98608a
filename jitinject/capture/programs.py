"""Which programs a command will run, as far as reading it can tell.

`./train.sh` may be a shell script that calls `timeout 60 pytest`, whose first line names Python.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile, groupby

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
WRAPPERS = (
    *("chrt", "command", "env", "exec", "ionice", "nice", "nohup", "numactl", "setsid", "stdbuf"),
    *("sudo", "taskset", "time", "timeout", "xargs"),
)
"""They run the first of their arguments that is a program."""
RUNNERS = ("conda", "hatch", "micromamba", "pdm", "pipenv", "pipx", "pixi", "poetry", "uv")
"""Wrappers too, but for a PATH of their own."""
MOST_READ, MOST_COMMANDS = 64 << 10, 500

_BEFORE_COMMAND = re.compile(r"\w+=.*|if|then|else|elif|while|until|do|[!{]", re.DOTALL)


def programs_behind(command: Sequence[str]) -> frozenset[str]:
    """Their file names, also of links that lead to them."""
    names, pending = set(), [tuple(command)] if command else []
    for words in pending:
        names.add(os.path.basename(words[0]))
        if path := shutil.which(words[0]):
            names.add(os.path.basename(os.path.realpath(path)))
        for started in _started_by(words, path):
            if started and started not in pending and len(pending) < MOST_COMMANDS:
                pending.append(started)
    return frozenset(names)


def _started_by(words: tuple[str, ...], path: str | None) -> Iterator[tuple[str, ...]]:
    name = os.path.basename(words[0])
    if name in (*WRAPPERS, *RUNNERS):
        yield tuple(dropwhile(lambda word: not _is_program(word), words[1:]))
    elif name in SHELLS:
        operand = next((word for word in words[1:] if not word.startswith("-")), "")
        is_text = any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words[1:3])
        yield from _commands_in(operand if is_text else _head(operand))
    elif path and (text := _head(path)).startswith("#!"):
        yield (*text[2:].partition("\n")[0].split(), path)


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


def _head(path: str) -> str:
    if os.path.isfile(path):  # reading a pipe would take the script from the shell
        with suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.read(MOST_READ).partition(b"\0")[0])
    return ""
