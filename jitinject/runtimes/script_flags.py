"""Finds the flags that the user gives to Node or Deno: in commands, package.json and env files."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from jitinject.runtimes.runtime import Launch
from jitinject.support.processes import text_of

PACKAGE_MANAGERS = ("npm", "npx", "pnpm", "yarn")

_ASSIGNMENT = r"""(?mx) ^[ \t]* (?:export[ \t]+)? {} [ \t]*=[ \t]*
    (?: "([^"]*)" | '([^']*)' | `([^`]*)` | ([^#\r\n]*) )"""


def words_for(launch: Launch, programs: Sequence[str]) -> list[str]:
    """Returns all words that may reach one of the programs, and none if it does not seem to run."""
    if launch.programs.isdisjoint(programs):
        return []
    words = [word for command in (launch.command, *launch.commands) for word in command]
    if not launch.programs.isdisjoint(PACKAGE_MANAGERS) or "--run" in words:
        words += _package_scripts(words)
    return words


def values_of(flag: str, words: Sequence[str]) -> Iterator[str]:
    """Yields what follows each flag that matches the pattern, after a space or an equals sign."""
    for word, following in pairwise([*words, ""]):
        name, equals, value = word.partition("=")
        if re.fullmatch(flag, name):
            yield value if equals else following


def in_env_files(variable: str, files: Sequence[str]) -> str:
    """Returns the last value that the files give to a variable."""
    pattern = _ASSIGNMENT.format(variable)
    values = ["".join(found) for file in files for found in re.findall(pattern, text_of(file))]
    return values[-1].strip() if values else ""


def _package_scripts(words: Sequence[str]) -> list[str]:
    """Returns the words of the scripts that `words` name, and of those that these name in turn."""
    found = list(words)
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        scripts = dict(json.loads(text_of("package.json"))["scripts"])
        for word in found:
            for name in (word, f"pre{word}", f"post{word}"):
                found += re.sub("[\"']", "", scripts.pop(name, "")).split()
    return found[len(words) :]
