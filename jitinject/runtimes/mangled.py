"""Demangles the names that C++ and Rust compilers give to JIT code and WebAssembly functions."""

import re

from jitinject.formats.jitdump.text import on_one_line

LONGEST = 4096
"""A longer name, mangled or not, is left as it is."""

_MANGLED = re.compile(rb"_[ZR][\w$.]{1,%d}" % LONGEST)
_LENGTH = re.compile(rb"[1-9]\d{0,3}")
_UNUSUAL = re.compile(rb"[$.]|17h[0-9a-f]{16}E|_GLOBAL__N")


def demangled(name: bytes, *, with_parameters: bool = False) -> bytes:
    """Returns `demo::parse` for `_ZN4demo5parse17h0123456789abcdefE`; other names stay."""
    if not _MANGLED.fullmatch(name):
        return name
    if not with_parameters and (simple := _of_plain_member(name)):
        return simple
    import demangle  # slow to load, and few programs need it

    try:
        signature = demangle.signature(name.decode())
    except demangle.DemanglingError:
        return name
    is_whole = with_parameters or signature.special  # such as a thunk, which is not its target
    plain = str(signature) if is_whole else signature.qualified_name
    if not 0 < len(plain) <= LONGEST:
        return name
    # perf takes a name with both a semicolon and a parenthesis for a Java method's.
    return on_one_line(plain.encode(errors="replace")).replace(b";", b",")


def _of_plain_member(name: bytes) -> bytes | None:
    """Most names of a JVM are such as `_ZN4Node4hashEv`. The library takes 20 times as long."""
    if not name.startswith(b"_ZN") or _UNUSUAL.search(name):
        return None
    at = 3 + name.startswith(b"K", 3)
    scopes = []
    while length := _LENGTH.match(name, at):
        at = length.end() + int(length[0])
        scopes.append(name[length.end() : at])
    return b"::".join(scopes) if name.startswith(b"E", at) else None
