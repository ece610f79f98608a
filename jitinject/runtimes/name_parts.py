"""Splits the stable name of any runtime's method into its parts. Nothing else parses names.

| name | package | owner | method | parameters | path and place |
| --- | --- | --- | --- | --- | --- |
| `java.util.Map.get(int)` | `java.util` | `Map` | `get` | `(int)` | |
| `void [App] Shop.Cart::Add()` | `Shop` | `Cart` | `Add` | `()` | |
| `JS:price /srv/a.js:12:15` | | | `price` | | `/srv/a.js`, (12, 15) |
| `py::Cart.add:/srv/a.py` | | `Cart` | `add` | | `/srv/a.py` |
| `v8::internal::Heap::Grow` | `v8::internal` | `Heap` | `Grow` | | |
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from jitinject.runtimes.jvm import names as java_names

LONGEST = 4096
"""A longer name is not split."""


class Language(Enum):
    OTHER = auto()
    JAVA = auto()
    DOTNET = auto()
    JAVASCRIPT = auto()
    WEBASSEMBLY = auto()
    PYTHON = auto()
    RUBY = auto()
    PHP = auto()


class NameParts(NamedTuple):
    language: Language
    method: str
    """Empty for a function without a name, and for the top level of a script."""
    owner: str = ""
    package: str = ""
    separator: str = "."
    parameters: str = ""
    path: str = ""
    place: tuple[int, ...] = ()
    """With a path, the line and perhaps the column. In WebAssembly, the function's index."""
    checksum: str = ""
    """That of the function's source."""

    @property
    def in_owner(self) -> str:
        return self.separator.join(filter(None, (self.owner, self.method)))

    @property
    def qualified(self) -> str:
        return self.separator.join(filter(None, (self.package, self.owner, self.method)))

    @property
    def may_be_shared(self) -> bool:
        """Whether different functions, which the program makes as it runs, all get this name."""
        if self.language is Language.JAVASCRIPT and not self.checksum:
            return not _OF_A_FILE.match(self.path)
        return bool(_MADE_AT_RUN_TIME.search(self.owner))


_OF_A_FILE = re.compile(r"/|[a-z][-+.\w]*:\S|[^<\[]+\.[cm]?[jt]sx?$")
_MADE_AT_RUN_TIME = re.compile(r"\$\$|^LambdaForm\$|\$\w*Proxy|^Generated\w+Accessor|^dynamicClass")
_V8_BEFORE_PATH = re.compile(r"(.*) (?=/|[a-z][-+.\w]{0,30}:\S)")
_MEMBER = re.compile(r"(?P<owner>[\w$.<>]+)\.(?P<method>[\w$#<>]+)")
_GENERICS = re.compile(r"`\d+(?:[\[<].*?[\]>]+(?=$|\+|\.|/))?")
_GO = re.compile(
    r"(?P<package>(?:[\w.~-]+/)*\w+)\.(?!(?:cold|isra|part|constprop|llvm|lto_priv|\d+)\b)"
    r"(?:(?P<owner>\([^()]+\)|[A-Z]\w*)\.)?(?P<method>[^ :]+)"
)
_SIGNATURE = re.compile(r"(?P<name>[^(]+)(?P<parameters>\([^(]*\))")
_BRACKETS_AND_SCOPES = re.compile(r"operator\W+|[<>(){}\[\]]|::")


def parts_of(name: str, is_native: bool = False) -> NameParts:
    if len(name) > LONGEST or name.startswith(("RegExp", "Builtin:")):
        return NameParts(Language.OTHER, name)
    if is_native:
        return _of_native(name)
    for pattern, split in _SPLITTERS:
        if found := pattern.fullmatch(name):
            return split(found)
    signature = _SIGNATURE.fullmatch(name)
    name, parameters = signature.groups() if signature and "::" in name else (name, "")
    return _in_scopes(Language.OTHER, name)._replace(parameters=parameters)


def _of_native(name: str) -> NameParts:
    if go := _GO.fullmatch(name):
        return NameParts(Language.OTHER, go["method"], go["owner"] or "", go["package"])
    return _in_scopes(Language.OTHER, name)


def _in_scopes(language: Language, name: str) -> NameParts:
    """For C++ and Rust, whose `::` also stands in the arguments of templates."""
    depth = 0
    cuts = [-2]
    for token in _BRACKETS_AND_SCOPES.finditer(name) if "::" in name else ():
        depth += (token[0] in "<({[") - (token[0] in ">)}]")
        cuts += [token.start()] * (token[0] == "::" and not depth)
    *_, before_owner, before_method = [-2, *cuts]
    owner = name[before_owner + 2 : max(before_method, 0)]
    return NameParts(language, name[before_method + 2 :], owner, name[: max(before_owner, 0)], "::")


def _member(language: Language, name: str) -> NameParts:
    found = _MEMBER.fullmatch(name)
    return (
        NameParts(language, found["method"], found["owner"]) if found else NameParts(language, name)
    )


def _of_v8(found: re.Match[str]) -> NameParts:
    """Both a function's name ("GET /users") and its path can hold spaces."""
    rest = found["rest"]
    before_path = _V8_BEFORE_PATH.match(rest)
    name = before_path[1] if before_path else rest.rpartition(" ")[0]
    place = int(found["line"]), int(found["column"])
    return _member(Language.JAVASCRIPT, name)._replace(path=rest[len(name) + 1 :], place=place)


def _of_wasm(found: re.Match[str]) -> NameParts:
    place = tuple(map(int, re.findall(r"\d+", found["index"])))
    signature = _SIGNATURE.fullmatch(found["name"])
    name, parameters = signature.groups() if signature else (found["name"], "")
    return _in_scopes(Language.WEBASSEMBLY, name)._replace(parameters=parameters, place=place)


def _of_python(found: re.Match[str]) -> NameParts:
    return _member(Language.PYTHON, found["name"])._replace(path=found["path"])


def _of_ruby(found: re.Match[str]) -> NameParts:
    return NameParts(Language.RUBY, found["name"], path=found["path"], place=(int(found["line"]),))


def _of_php_script(found: re.Match[str]) -> NameParts:
    return NameParts(Language.PHP, "", path=found["path"])


def _of_php_closure(found: re.Match[str]) -> NameParts:
    parts = _in_scopes(Language.PHP, found["name"] + "}")
    return parts._replace(path=found["path"], place=(int(found["line"]),))


def _of_php(found: re.Match[str]) -> NameParts:
    return _in_scopes(Language.PHP, found["name"])


def _of_bun(found: re.Match[str]) -> NameParts:
    return NameParts(Language.JAVASCRIPT, found["name"], checksum=found["checksum"])


def _of_dotnet(found: re.Match[str]) -> NameParts:
    package, _, owner = _GENERICS.sub("", found["type"]).rpartition(".")
    method = found["method"].removeprefix(".")  # as of `.ctor`
    return NameParts(Language.DOTNET, method, owner, package, parameters=found["parameters"])


def _of_java(found: re.Match[str]) -> NameParts:
    owner, method, parameters = found.group("owner", "method", "parameters")
    return NameParts(Language.JAVA, method, owner, found["package"] or "", ".", parameters or "")


def _of_java_as_written(found: re.Match[str]) -> NameParts:
    """A name stays as its writer spelled it if too few others showed that they are a JVM's."""
    stable = _JAVA.fullmatch(java_names.stable_name(found[0].encode()).decode())
    return _of_java(stable) if stable else NameParts(Language.OTHER, found[0])


_JAVA = re.compile(
    r"(?:(?P<package>[^\s(/:\[]+)\.)?(?P<owner>[^\s.(/:\[]+)\.(?P<method>[^.(\]]+)"
    r"(?P<parameters>\([^(]*\))?"
)
_PATTERNS: dict[str, Callable[[re.Match[str]], NameParts]] = {
    r"JS:(?P<rest>[^ ]* .*):(?P<line>\d{1,9}):(?P<column>\d{1,9})": _of_v8,
    r"JS:(?P<name>.*)-(?P<index>\d{1,9})": _of_wasm,
    r"(?P<index>wasm\[\d{1,9}\]::function\[\d{1,9}\])::(?P<name>.+)": _of_wasm,
    r"py::(?P<name>[^:]*):(?P<path>.*)": _of_python,
    r"(?:\[JIT\] |zjit::)(?P<name>[^@]*)@(?P<path>.*):(?P<line>\d{1,9})": _of_ruby,
    r"JIT\$(?P<path>/.*)": _of_php_script,
    r"JIT\$(?P<name>[^{]*\{closure):(?P<path>/.*?):(?P<line>\d{1,9})\}.*": _of_php_closure,
    r"JIT\$(?P<name>[^$].*)": _of_php,
    r"JSC: (?P<name>.*)#(?P<checksum>\w{6})": _of_bun,
    r"julia::(?P<name>.+)": lambda found: NameParts(Language.OTHER, found["name"]),
    r"(?>.*? \[[^\] ]+\] )(?>(?P<type>.+?)::)(?P<method>[^(]+)(?P<parameters>\(.*\))": _of_dotnet,
    r"(?P<type>[^ :]+):(?P<method>[^ :]+) (?P<parameters>\(.*\))": _of_dotnet,  # Mono
    _JAVA.pattern: _of_java,
    r"L[^ ;]+;.+|(?:[^ (]+ )?[\w$]+[./][\w$./]*\.[^.(]+(?:\(.*\))?": _of_java_as_written,
}
_SPLITTERS = [(re.compile(pattern), split) for pattern, split in _PATTERNS.items()]
