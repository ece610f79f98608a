"""Reads from the name of a piece of code how far its runtime has compiled it."""

import re

from jitinject.formats.jitdump.code import Tier

_V8_KIND = rb"(?:JS|LazyCompile|Function|Script|Eval):"

_MARKS = {
    # Maglev (+) optimises and inlines, so it counts with TurboFan (*). The "o" is a loop's entry.
    "Node": {
        Tier.INTERPRETED: _V8_KIND + rb"~|InterpretedFunction:",
        Tier.BASELINE: _V8_KIND + rb"(?:\^|.*-liftoff$)",
        Tier.OPTIMIZED: _V8_KIND + rb"(?:o?[+*]|.*-turbofan$)",
    },
    # PreJIT is code that was compiled ahead of time, which the runtime replaces when it is hot.
    ".NET": {
        Tier.BASELINE: rb".*\)\[(?:QuickJitted|MinOptJitted|PreJIT|InstrumentedTier|Tier0\w*)\]$",
        Tier.OPTIMIZED: rb".*\)\[(?:Optimized\w*|InstrumentedTierOptimized|Tier1\w*|FullOpt\w*)\]$",
    },
    "Bun": {
        Tier.BASELINE: rb"JSC-Baseline: ",
        Tier.OPTIMIZED: rb"JSC-(?:DFG|FTL): ",
    },
}
_PATTERNS = {
    runtime: [(tier, re.compile(mark)) for tier, mark in marks.items()]
    for runtime, marks in _MARKS.items()
}


def has_marks(runtime: str) -> bool:
    """Whether the runtime of this name writes tiers into its names."""
    return runtime in _PATTERNS


def tier_of(runtime: str, written: bytes) -> Tier:
    """Returns the tier that a name states. Stubs and builtins have none."""
    marked = (tier for tier, pattern in _PATTERNS[runtime] if pattern.match(written))
    return next(marked, Tier.UNKNOWN)
