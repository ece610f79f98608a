"""Mono. Few builds can write a dump, but all write a perf map. It compiles a method only once."""

import re

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime


def enable(launch: Launch) -> Launch:
    """Asks for a perf map, and for frame pointers, without which a method's callers are lost."""
    launch = launch.adding("MONO_DEBUG", "disable_omit_fp", separator=",")
    return launch.adding("MONO_ENV_OPTIONS", "--jitmap")


MACHINERY = Machinery(
    code=re.compile(r"^\(wrapper |^\w*tramp\w*$"),
    collector=Work(re.compile(r"sgen_perform_collection"), re.compile(r"SGen worker")),
    compiler=Work(re.compile(r"mono_jit_compile_method")),
)

RUNTIME = Runtime(
    name="Mono",
    switch="MONO_DEBUG=disable_omit_fp mono --jitmap",
    traces=re.compile(rb"/(mono(-sgen|-boehm)?|libmono(sgen|boehm)?-2[^/\n]*)\n"),
    names=re.compile(rb"^generic_trampoline_|^\(wrapper [-\w]+\) "),
    enable=enable,
    machinery=MACHINERY,
)
