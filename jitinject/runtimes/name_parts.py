"""Splits a method's stable name into what an edit leaves alone, and what it can change.

JS:price /srv/old/shop.js:12:15    the stem `JS:price`, a path, and the place (12, 15)
Shop.lambda$main$1                 the stem `Shop.lambda$main$#`, and the place (1,)
Shop.price(int)                    the stem `Shop.price`, and parameters
JSC: price#BCFUJO                  the stem `JSC: price`, and a checksum
"""

import re
from collections.abc import Callable
from typing import NamedTuple

LONGEST = 4096
"""A longer name is all stem."""
MINIFIED_COLUMN = 500
MINIFIED_LENGTH = 3
"""A name this short, that far along its line, is a minifier's, and changes with each build."""


class NameParts(NamedTuple):
    stem: str
    path: str = ""
    place: tuple[int, ...] = ()
    """With a path, the line and perhaps the column. Without one, the compiler's counters."""
    parameters: str = ""
    checksum: str = ""
    """That of the function's source."""
    is_anonymous: bool = False
    """Whether the programmer gave it no name of its own, so that the stem says little."""


_V8_FUNCTION = re.compile(r"JS:(?P<rest>[^ ]* .*):(?P<line>\d{1,9}):(?P<column>\d{1,9})")
_V8_BEFORE_PATH = re.compile(r"(.*) (?=/|[a-z][-+.\w]{0,30}:\S)")
_V8_WASM = re.compile(r"JS:(?P<name>.*)-(?P<index>\d{1,9})")
_UNNAMED_WASM = re.compile(r"|\$?func\d+|wasm-function[\[#]\d+\]?|\d+")
_WASMTIME = re.compile(r"wasm\[\d+\]::function\[\d+\]::(?P<name>.+)")
_PYTHON = re.compile(r"(?P<stem>py::[^:]*):(?P<path>.*)")
_RUBY = re.compile(r"(?P<stem>(?:\[JIT\] |zjit::)[^@]*)@(?P<path>.*):(?P<line>\d{1,9})")
_PHP_SCRIPT = re.compile(r"JIT\$(?P<path>/.*)")
_PHP_CLOSURE = re.compile(r"(?P<stem>JIT\$[^{]*\{closure:)(?P<path>/.*?):(?P<line>\d{1,9})\}.*")
_BUN = re.compile(r"(?P<stem>JSC: .*)#(?P<checksum>\w{6})")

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


def parts_of(name: str) -> NameParts:
    """Takes a name of any runtime, or of native code."""
    if len(name) > LONGEST or name.startswith("RegExp"):
        return NameParts(name)
    for pattern, split in _SPLITTERS:
        if found := pattern.fullmatch(name):
            return split(found)
    return _of_compiled_language(name)


def _of_v8(found: re.Match[str]) -> NameParts:
    """Both a function's name ("GET /users") and its path can hold spaces."""
    rest = found["rest"]
    before_path = _V8_BEFORE_PATH.match(rest)
    name = before_path[1] if before_path else rest.rpartition(" ")[0]
    path = rest[len(name) + 1 :]
    line = int(found["line"])
    column = int(found["column"])
    if not name and line == column == 1:
        return NameParts("JS: top level", path, is_anonymous=True)
    if column > MINIFIED_COLUMN and len(name) <= MINIFIED_LENGTH:
        name = ""
    return NameParts(f"JS:{name}", path, (line, column), is_anonymous=not name)


def _of_v8_wasm(found: re.Match[str]) -> NameParts:
    is_anonymous = bool(_UNNAMED_WASM.fullmatch(found["name"]))
    name = "" if is_anonymous else _CHECKSUM.sub("", found["name"])
    return NameParts(f"wasm:{name}", place=(int(found["index"]),), is_anonymous=is_anonymous)


def _of_wasmtime(found: re.Match[str]) -> NameParts:
    indices = _NUMBER.findall(found.string[: found.start("name")])
    return NameParts(f"wasm:{_CHECKSUM.sub('', found['name'])}", place=tuple(map(int, indices)))


def _of_python(found: re.Match[str]) -> NameParts:
    return NameParts(found["stem"], found["path"], is_anonymous=found["stem"].endswith(">"))


def _of_ruby(found: re.Match[str]) -> NameParts:
    is_anonymous = " in " in found["stem"] or found["stem"].endswith(">")
    return NameParts(found["stem"], found["path"], (int(found["line"]),), is_anonymous=is_anonymous)


def _of_php_script(found: re.Match[str]) -> NameParts:
    return NameParts("JIT$ top level", found["path"], is_anonymous=True)


def _of_php_closure(found: re.Match[str]) -> NameParts:
    return NameParts(found["stem"], found["path"], (int(found["line"]),), is_anonymous=True)


def _of_bun(found: re.Match[str]) -> NameParts:
    stem = found["stem"]
    return NameParts(stem, checksum=found["checksum"], is_anonymous=stem == "JSC: ")


def _of_compiled_language(name: str) -> NameParts:
    """Compilers tell closures apart by counting them."""
    plain = _CHECKSUM.sub("", name)
    signature = _SIGNATURE.fullmatch(plain)
    stem, parameters = signature.groups() if signature else (plain, "")
    checksum = "".join(_CHECKSUM.findall(name))
    if counters := _COUNTER.findall(stem):
        place = tuple(map(int, _NUMBER.findall(" ".join(counters))))
        # A closure's method and its bridge have one place, so they need two stems.
        stem = _COUNTER.sub("#", stem) + parameters + checksum
        return NameParts(stem, place=place, is_anonymous=True)
    return NameParts(stem, parameters=parameters, checksum=checksum)


_SPLITTERS: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], NameParts]], ...] = (
    (_V8_FUNCTION, _of_v8),
    (_V8_WASM, _of_v8_wasm),
    (_WASMTIME, _of_wasmtime),
    (_PYTHON, _of_python),
    (_RUBY, _of_ruby),
    (_PHP_SCRIPT, _of_php_script),
    (_PHP_CLOSURE, _of_php_closure),
    (_BUN, _of_bun),
)
