"""V8's builtins, which lie in Node's binary. A dump has other names for them than its symbols."""

import re
from bisect import bisect_right

from jitinject.formats.jitdump.growing import Load
from jitinject.runtimes.reading import Loaded

PREFIX = b"Builtins_"
_HANDLER = re.compile(rb"(?P<bytecode>.+?)(?P<scale>(Extra)?Wide)?Handler")
_PREFIXES = (b"WideHandler", b"ExtraWideHandler")


class Builtins:
    """Those of one mapping. V8 maps them a second time, near its compiled code."""

    def __init__(self, binary: Loaded) -> None:
        named = sorted(binary.symbols(PREFIX).items(), key=lambda one: one[1].start)
        self._named = [(name.removeprefix(PREFIX), place) for name, place in named]
        self._starts = [place.start for _, place in named]
        handlers = (place.start for name, place in self._named if name in _PREFIXES)
        self._first_handler = min(handlers, default=0)

    def around(self, address: int) -> Load | None:
        if not (number := bisect_right(self._starts, address)):
            return None
        name, place = self._named[number - 1]
        if address not in place:
            return None
        if place.start < self._first_handler or not (handler := _HANDLER.fullmatch(name)):
            return Load(place, b"Builtin:" + name)
        if name.removeprefix(b"DebugBreak") in _PREFIXES:
            return Load(place, b"BytecodeHandler:" + name.removesuffix(b"Handler"))
        parts = filter(None, handler.group("bytecode", "scale"))
        return Load(place, b"BytecodeHandler:" + b".".join(parts))
