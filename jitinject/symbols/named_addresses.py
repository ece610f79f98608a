"""Turns what perf says of an address into a frame."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from jitinject.formats.perfdata.sideband import ARENAS
from jitinject.samples.perf_script import UNKNOWN, NamedAddress
from jitinject.symbols.frames import NOWHERE, UNNAMED_JIT_CODE, Code, Frame, Method, method_in

_JIT_CODE = re.compile(rb"/perf-\d+\.map$|^\[JIT\]|/jitted-\d+-[^/]*$|/jit-methods\.so$")


def frames_of(addresses: Sequence[NamedAddress]) -> list[Frame]:
    """perf gives no lines: it would ask addr2line, which can take minutes."""
    frame_of = cache(_frame)
    return [frame_of(one.symbol, one.binary, one.in_kernel) for one in addresses]


def _frame(symbol: bytes, path: bytes, in_kernel: bool) -> Frame:
    name = symbol.decode(errors="replace")
    if is_jit_code(path):
        return Frame(Method(name), Code.JIT) if name else Frame(UNNAMED_JIT_CODE, Code.UNKNOWN)
    if path == UNKNOWN:
        return Frame(NOWHERE, Code.UNKNOWN)
    return Frame(method_in(path, symbol), Code.KERNEL if in_kernel else Code.NATIVE)


@lru_cache
def is_jit_code(path: bytes) -> bool:
    return bool(_JIT_CODE.search(path)) or path.startswith(ARENAS)
