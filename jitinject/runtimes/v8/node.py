"""Node.js, and whatever else embeds V8."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from jitinject.formats.jitdump.code import Tier
from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.mangled import demangled
from jitinject.runtimes.origins import Origins, Read
from jitinject.runtimes.runtime import Logs, Runtime
from jitinject.runtimes.v8.lines import mend_lines
from jitinject.runtimes.v8.log_finder import V8Logs
from jitinject.runtimes.v8.log_names import OUR_LOG_NAME
from jitinject.runtimes.v8.node_launch import enable
from jitinject.runtimes.v8.switches import FOR_A_DUMP
from jitinject.support.report import Notice

if TYPE_CHECKING:
    from jitinject.runtimes.reading import Loaded, Notebook, Reader, Subject

_KIND_AND_TIER = re.compile(
    rb"^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):(?:[~^]|o?[+*]'?)?"
)
_WASM = re.compile(rb"JS:(?P<function>.*)(?P<index>-\d+)-(?:liftoff|turbofan)")
_WASM_TIER = re.compile(rb"-(liftoff|turbofan)$")


def stable_name(name: bytes) -> bytes:
    """Returns a name without its tier: `JS:*spin /srv/app.js:2:14` loses its `*`.

    The position keeps namesakes apart, and so does the index of a WebAssembly function.
    A script's top level begins as `Script:` or `Eval:`, and is `JS:` once it is optimised.
    """
    if name.startswith(b"RegExp") and b"(" in name:
        # perf's java_demangle_sym takes "L…;…(…)" for a Java method. The pattern means the same.
        return name.replace(b";", rb"\x3b")
    name = _KIND_AND_TIER.sub(b"JS:", name)
    if wasm := _WASM.fullmatch(name):
        return b"JS:" + demangled(wasm["function"], with_parameters=True) + wasm["index"]
    return _WASM_TIER.sub(b"", name)


def origins(read: Read, recorded: float, warn: Callable[[Notice], None]) -> Origins:
    from jitinject.runtimes.v8.script_origins import ScriptOrigins  # only `--methods` needs it

    return ScriptOrigins(read, recorded, warn)


def read(subject: "Subject", binary: "Loaded", notebook: "Notebook") -> "Reader | None":
    from jitinject.runtimes.v8.heap.reader import reader_for  # A rewrite needs none of it.

    return reader_for(subject, binary, notebook)


MACHINERY = Machinery(
    code=re.compile(
        r"^(Builtin|BytecodeHandler|Handler|Stub):|^JS:(js|wasm)-to-(js|wasm)"
        r"| (node:internal/|node:diagnostics_channel:|node:vm:|ext:)|^JS: node:[\w/]+(:1){1,2}$"
        r"|[-/]node_(log|hide_flags)\.cjs:"
    ),
    collector=Work(
        re.compile(
            r"v8::internal::(Heap::(CollectGarbage|PerformGarbageCollection)|Scavenger|Sweeper"
            r"|ConcurrentMarking|IncrementalMarking|M(ark|inorMark)\w+Collector|PageEvacuat"
            r"|PointersUpdatingJob|ArrayBufferSweeper)"
        )
    ),
    compiler=Work(
        re.compile(
            r"v8::internal::((compiler|maglev|baseline)::|Compiler::|OptimizingCompile"
            r"|OptimizedCompilationJob|wasm::.*Compil)"
        )
    ),
    library=re.compile(r" (node|ext):"),
    less_garbage=(
        "Run with --trace-gc. For many scavenges, raise --max-semi-space-size or allocate less; "
        "for many mark-compacts, raise --max-old-space-size or keep less alive."
    ),
    compiles_per_thread=True,
)

# Maglev (+) optimises and inlines, so it counts with TurboFan (*). The "o" is a loop's entry.
_V8_KIND = rb"(?:JS|LazyCompile|Function|Script|Eval):"
TIER_MARKS = {
    Tier.INTERPRETED: _V8_KIND + rb"~|InterpretedFunction:",
    Tier.BASELINE: _V8_KIND + rb"(?:\^|.*-liftoff$)",
    Tier.OPTIMIZED: _V8_KIND + rb"(?:o?[+*]|.*-turbofan$)",
}

RUNTIME = Runtime(
    name="Node",
    switch=f"node {' '.join(FOR_A_DUMP)}",
    traces=re.compile(rb"/(node|nodejs|libnode\.so[.\d]*)\n"),
    names=re.compile(rb"^(Builtin|BytecodeHandler|JS|LazyCompile|Function|Eval|Script):"),
    stable_name=stable_name,
    origins=origins,
    enable=enable,
    reader=read,
    as_interpreted=lambda name: re.sub(rb"^JS:", b"JS:~", name),
    logs=Logs(V8Logs, OUR_LOG_NAME),
    adds_text_offset=True,
    text_offset_on_32_bits=0x34,
    mend_lines=mend_lines,
    machinery=MACHINERY,
    tier_marks=tuple(TIER_MARKS.items()),
)
