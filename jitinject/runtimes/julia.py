"""Julia, which writes its dump through LLVM."""

import re

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Runtime

_NUMBERED = re.compile(rb"(julia|jfptr|japi\d|jlcapi)_(.+)_\d+")


def stable_name(name: bytes) -> bytes:
    """`julia_fib_26`, the 26th thing compiled, becomes `julia::fib`, and so does `japi1_fib_3`.

    A name says nothing of the arguments' types, so all methods of a generic function merge.
    """
    if not (found := _NUMBERED.fullmatch(name)):
        return name
    kind = b"julia" if found[1].startswith(b"japi") else found[1]
    return kind + b"::" + found[2]


MACHINERY = Machinery(
    code=re.compile(r"^(jfptr|jlcapi)::"),
    collector=Work(re.compile(r"_?i?jl_gc_collect")),
    compiler=Work(re.compile(r"i?jl_(compile_method_internal|type_infer)|llvm::")),
)

RUNTIME = Runtime(
    name="Julia",
    switch="ENABLE_JITPROFILING=1",
    traces=re.compile(rb"/libjulia[^/\n]*\n"),
    names=re.compile(rb"^(julia|jfptr|japi\d|jlcapi)(_|::)"),
    stable_name=stable_name,
    enable=lambda launch: launch.setting(ENABLE_JITPROFILING="1", JITDUMPDIR=str(launch.dump_dir)),
    adds_text_offset=True,
    machinery=MACHINERY,
)
