"""How a method is shown to people, on the terminal and the page, and what they can search for."""

import re
from functools import lru_cache
from typing import NamedTuple

from jitinject.runtimes.name_parts import Language, NameParts, parts_of

LONGEST = 500

_REMARK = re.compile(r" (?:\[base\]|and \d+ more)$")
"""What `groups.py` may add to a name."""
_BEFORE_A_TYPE = re.compile(
    r"\b(?:class|valuetype) |\[[A-Za-z][\w.]*\](?=\w)|\b(?:\w+\.)+(?=\w)|`\d+"
)
_STANDS_FOR_ITS_FOLDER = re.compile(r"(?:__\w+__|index)\.")
_CONSTRUCTORS = ("<init>", "<clinit>", "__init__", "ctor", "cctor")


class Spelling(NamedTuple):
    """The examples are of `java.util.HashMap.get(java.lang.Object)`."""

    qualified: str
    """`java.util.HashMap.get`"""
    short: str
    """`HashMap.get`"""
    bare: str
    """`get`"""
    package: str = ""
    parameters: str = ""
    """`(Object)`"""
    path: str = ""
    place: str = ""
    """The end of the path, with the line and the column."""
    remark: str = ""


@lru_cache(1 << 15)
def spelling_of(name: str, binary: str | None) -> Spelling:
    remark = "".join(_REMARK.findall(name[-40:]))
    parts = parts_of(name.removesuffix(remark), bool(binary))
    *folders, file = parts.path.split("/")
    numbers = "".join(f":{number}" for number in parts.place) if parts.path else ""
    place = "/".join([*folders[-1:], file]) + numbers
    if parts.method in ("", "<module>") and not parts.owner:  # It is known by its file.
        where = place if _STANDS_FOR_ITS_FOLDER.match(file) else file + numbers
        short = f"{parts.method or '(anonymous)'} {where or parts.checksum}".strip()
        return Spelling(short, short, short, path=parts.path, remark=remark)
    short = _cut(parts.in_owner)
    return Spelling(
        qualified=_cut(parts.qualified),
        short=short,
        bare=short if parts.method in _CONSTRUCTORS else _cut(parts.method),
        package=_cut(parts.package),
        parameters=_cut(_parameters(parts)),
        path=parts.path,
        place=_cut(place),
        remark=remark,
    )


def _parameters(parts: NameParts) -> str:
    is_managed = parts.language in (Language.JAVA, Language.DOTNET)
    return _BEFORE_A_TYPE.sub("", parts.parameters) if is_managed else parts.parameters


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
