""".NET. Its code lives in `/memfd:doublemapper`, and some stubs are in the perf map alone."""

import re

from jitinject.formats.jitdump.code import Tier
from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime

SETTINGS = {"PerfMapEnabled": "1", "PerfMapStubGranularity": "2"}
"""1 is dump and map; a granularity of 2 names each stub instead of the block around it."""

_TIER = re.compile(rb"(?<=\))\[\w+\]$")
_STUB_NUMBER = re.compile(rb"(?<=^stub)<\d+>")


def enable(launch: Launch) -> Launch:
    """Ours would win over a variable of the user's that has the older prefix."""
    unset = (name for name in SETTINGS if f"COMPlus_{name}" not in launch.environment)
    return launch.setting(**{f"DOTNET_{name}": SETTINGS[name] for name in unset})


def stable_name(name: bytes) -> bytes:
    """`void [app] Main::Run()[OptimizedTier1]` loses its tier, and `stub<12>` its number."""
    return _STUB_NUMBER.sub(b"", _TIER.sub(b"", name))


MACHINERY = Machinery(
    code=re.compile(r"^stub|::IL_STUB_|^Generate\w+Stub"),
    collector=Work(re.compile(r"(WKS|SVR)::"), re.compile(r"\.NET (Server GC|BGC)")),
    compiler=Work(re.compile(r"\[libclrjit|Compiler::"), re.compile(r"\.NET Tiered")),
)

# PreJIT is code that was compiled ahead of time, which the runtime replaces when it is hot.
TIER_MARKS = {
    Tier.BASELINE: rb".*\)\[(?:QuickJitted|MinOptJitted|PreJIT|InstrumentedTier|Tier0\w*)\]$",
    Tier.OPTIMIZED: rb".*\)\[(?:Optimized\w*|InstrumentedTierOptimized|Tier1\w*|FullOpt\w*)\]$",
}

RUNTIME = Runtime(
    name=".NET",
    switch="DOTNET_PerfMapEnabled=1",
    traces=re.compile(rb"/libcoreclr\.so\n"),
    names=re.compile(rb"^stub[ <]|\[System\.Private\.CoreLib\]"),
    stable_name=stable_name,
    enable=enable,
    machinery=MACHINERY,
    tier_marks=tuple(TIER_MARKS.items()),
)
