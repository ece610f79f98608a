"""Splits a method's stable name into what an edit leaves alone, and what it can change.

JS:price /srv/old/shop.js:12:15    the stem `price`, a path, and the place (12, 15)
Shop.lambda$main$1                 the stem `Shop.lambda$main$#`, and the place (1,)
Shop.price(int)                    the stem `Shop.price`, and parameters
JSC: price#BCFUJO                  the stem `price`, and a checksum
"""

import re
from typing import NamedTuple

from jitinject.runtimes.name_parts import LONGEST, Language, NameParts, parts_of

MINIFIED_COLUMN = 500
MINIFIED_LENGTH = 3
"""A name this short, that far along its line, is a minifier's, and changes with each build."""


class Stem(NamedTuple):
    stem: str
    path: str = ""
    place: tuple[int, ...] = ()
    """With a path, the line and perhaps the column. Without one, the compiler's counters."""
    parameters: str = ""
    checksum: str = ""
    """That of the function's source."""
    is_anonymous: bool = False
    """Whether the programmer gave it no name of its own, so that the stem says little."""


_UNNAMED_WASM = re.compile(r"|\$?func\d+|wasm-function[\[#]\d+\]?|\d+")
_COUNTER = re.compile(
    r"""(?=\d) (?:                     # most places are ruled out at once
      (?<=\$)                          # Java, Kotlin, Scala and PHP: Main$1, lambda$run$0
    | (?<=\$lambda-)                   # Kotlin before 1.8: run$lambda-0
    | (?<=_closure) | (?<=_lambda)     # Groovy: Main$_run_closure1
    | (?<=\w__) | (?<=\$eval)          # Clojure: main$run$fn__142; C#: <Run>d__3
    | (?<=DisplayClass) | (?<=AnonStorey) | (?<=c__Iterator) | (?<=c__async) | (?<=\|)   # C#
    | (?<=@)                           # F#: run@12
    | (?<=-fun-) | (?<=\$\^)           # Erlang: '-run/0-fun-1-'/1, '-run/0-lc$^0/1-0-'/1
    | (?<=\#) | (?<=\.func)            # Julia: #run##0; C++ and Rust: {closure#0}; Go: run.func1
    | (?<=\[)(?=\d+\](?:::|$))         # wasmtime: wasm[0]::function[3]
    | (?<=\):)(?=\d+\})                # PHP 8.4: {closure:run():12}
    ) \d{1,9} (?:[-_]\d{1,9}|/\d+-\d{1,9})? (?!\d)""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"\d+")
_CHECKSUM = re.compile(r"::h[0-9a-f]{16}\b|\.(?:llvm|constprop|isra|part|lto_priv)\.\d+")
"""What Rust, LLVM and GCC add to the name of a function, or of a copy that they make of it."""
_SIGNATURE = re.compile(r"(?P<stem>[^(]+)(?P<parameters>\([^(]*\))")


def stem_of(name: str) -> Stem:
    """Takes a name of any runtime, or of native code."""
    if len(name) > LONGEST or name.startswith("RegExp"):
        return Stem(name)
    parts = parts_of(name)
    if parts.language is Language.WEBASSEMBLY:
        is_anonymous = bool(_UNNAMED_WASM.fullmatch(parts.qualified))
        own = "" if is_anonymous else _CHECKSUM.sub("", parts.qualified) + parts.parameters
        return Stem(f"wasm:{own}", place=parts.place, is_anonymous=is_anonymous)
    if parts.language is Language.JAVASCRIPT or parts.path:
        return _of_script(parts)
    return _of_compiled_language(name)


def _of_script(parts: NameParts) -> Stem:
    language = parts.language.name
    name = parts.qualified
    if not name and parts.path and parts.place in ((), (1, 1)):
        return Stem(f"{language} top level", parts.path, is_anonymous=True)
    if max(parts.place[1:], default=0) > MINIFIED_COLUMN and len(name) <= MINIFIED_LENGTH:
        name = ""
    is_block = parts.language is Language.RUBY and " in " in name
    is_anonymous = not name or is_block or name.endswith((">", "{closure}"))
    return Stem(f"{language}:{name}", parts.path, parts.place, "", parts.checksum, is_anonymous)


def _of_compiled_language(name: str) -> Stem:
    """Compilers tell closures apart by counting them."""
    plain = _CHECKSUM.sub("", name)
    signature = _SIGNATURE.fullmatch(plain)
    stem, parameters = signature.groups() if signature else (plain, "")
    checksum = "".join(_CHECKSUM.findall(name))
    if counters := _COUNTER.findall(stem):
        place = tuple(map(int, _NUMBER.findall(" ".join(counters))))
        # A closure's method and its bridge have one place, so they need two stems.
        stem = _COUNTER.sub("#", stem) + parameters + checksum
        return Stem(stem, place=place, is_anonymous=True)
    return Stem(stem, parameters=parameters, checksum=checksum)
