"""Finds the options with which a JVM refuses to start if it has an agent.

They are those that make it write an archive of classes (CDS, or an AOT cache).
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence

from jitinject.support.processes import text_of

_CLASHING = re.compile(
    r"-Xshare:dump\b|-XX:(?:ArchiveClassesAtExit|AOTCacheOutput)(?==)"
    r"|-XX:AOTMode=(?:record|create)\b"
    r"|-XX:\+(?:AutoCreateSharedArchive|RecordDynamicDumpInfo|DumpSharedSpaces)\b"
)
_HOLDS_OPTIONS = re.compile(r".*_(OPTS|OPTIONS|ARGS)")
_NAMES_A_FILE = re.compile(r"(?:^|\s)(?:@|-XX:VMOptionsFile=)(\S+)")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")


def clashing_option(command: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Returns such an option from the command, its scripts, its variables or its option files."""
    texts = [*command, *_scripts(command, environment)]
    texts += [value for name, value in environment.items() if _HOLDS_OPTIONS.fullmatch(name)]
    paths = [path for text in texts for path in _NAMES_A_FILE.findall(text)]
    texts += map(text_of, [*dict.fromkeys(paths), ".mvn/jvm.config"])
    found = _CLASHING.search(_COMMENT.sub("", "\n".join(texts)))
    return found[0] if found else None


def _scripts(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    for word in command:
        path = shutil.which(word, path=environment.get("PATH")) or word
        if (text := text_of(path)).startswith("#!") or word.endswith(".sh"):
            yield text
