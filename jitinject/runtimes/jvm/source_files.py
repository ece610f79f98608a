"""A class knows only the name of its source file. The package tells namesakes apart."""

import os
import re
from collections.abc import Iterable, Sequence

_DECLARATION = re.compile(r"\s*(?:package\s+([\w.$`]+)|(?:import|public|final|class|object|fun)\b)")
_OF_THE_JDK = re.compile(r"(?:java|jdk|sun)\.")


def package_in(lines: Iterable[str]) -> str:
    found = next(filter(None, map(_DECLARATION.match, lines)), None)
    return (found[1] or "").replace("`", "") if found else ""


def comes_with_the_jdk(package: str) -> bool:
    return bool(_OF_THE_JDK.match(package))


def archives_of(binaries: Sequence[str]) -> list[str]:
    """Returns where the JVMs among these may have the sources of their library."""
    libraries = [path for path in binaries if path.endswith("/libjvm.so")]
    ways = ("../../src.zip", "../../../../../src.zip")  # the second is Java 8's
    return [os.path.normpath(os.path.join(path, way)) for path in libraries for way in ways]
