"""JITs that, as they are commonly built, write neither a dump nor a perf map."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jitinject.support.report import Kind, Notice, notice


class _Jit(NamedTuple):
    name: str
    programs: str
    traces: bytes
    """Found in the paths that a process with this JIT maps."""
    remedy: str

    @property
    def warning(self) -> Notice:
        return notice(
            Kind.NOT_SWITCHED_ON,
            f"{self.name}, as commonly built, cannot write a jitdump or a perf map",
            f"The code that it compiles has no names. {self.remedy}",
        )


_JITS = (
    _Jit(
        "PyPy",
        programs=r"pypy[.\d]*(-c)?",
        traces=rb"/(lib)?pypy[.\d]*(-c)?(\.so)?\n",
        remedy="Profile it with vmprof, or run the program on CPython 3.13 or later.",
    ),
    _Jit(
        "LuaJIT",
        programs=r"luajit(-[-.\w]+)?",
        traces=rb"/(lib)?luajit(-[-.\w]+)?\n",
        remedy="Use its own profiler (luajit -jp), or build it with -DLUAJIT_USE_PERFTOOLS.",
    ),
    _Jit(
        "numba",
        programs="numba",
        traces=rb"/libllvmlite\.so\n",
        remedy="It takes an llvmlite on an LLVM with LLVM_USE_PERF, and NUMBA_ENABLE_PROFILING=1.",
    ),
)
_LLVM_DUMP = b"/llvm-IR-jit-"


def among_programs(names: Collection[str]) -> list[Notice]:
    return [jit.warning for jit in _JITS if any(re.fullmatch(jit.programs, one) for one in names)]


def in_process(paths: Iterable[bytes]) -> list[Notice]:
    """Warns of such JITs in a process without a perf map, going by the files that it maps."""
    listing = b"\n".join(paths) + b"\n"
    if _LLVM_DUMP in listing:
        return []
    return [jit.warning for jit in _JITS if re.search(jit.traces, listing)]
