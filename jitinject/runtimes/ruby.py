"""Ruby 3.3 and later, whose compilers YJIT and ZJIT write a perf map."""

import re
from pathlib import Path

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.support.report import Kind

RESTART = Path(__file__).resolve().with_name("ruby_jit_perf.rb")
SWITCH = "ruby --yjit-perf, or --zjit --zjit-perf (3.3 and later)"

_JIT_ON = re.compile(r"--(enable[-=])?[yz]?jit\b")
_STARTS_RUBY = re.compile(r"ruby[.\d]*|bundle|rails|rake|rbenv|rspec")


def enable(launch: Launch) -> Launch:
    """Names our file in RUBYOPT if the command seems to run Ruby.

    A Ruby that cannot read the file does not start, so other commands are left alone.
    """
    if not any(map(_STARTS_RUBY.fullmatch, launch.programs)):
        return launch
    if len(str(RESTART).split()) > 1:
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            f"RUBYOPT cannot hold a path with spaces, such as {RESTART}",
            f"Ruby's methods will have no names, unless you start it with: {SWITCH}",
        )
    options = [launch.environment.get("RUBYOPT", ""), *map(" ".join, launch.commands)]
    if not _JIT_ON.search(" ".join(options)) and "RUBY_YJIT_ENABLE" not in launch.environment:
        launch = launch.warning(
            Kind.NOT_SWITCHED_ON,
            "Ruby runs without a JIT, unless the program turns one on",
            "Only compiled methods have names. To see them, run it with RUBYOPT=--yjit.",
        )
    return launch.adding("RUBYOPT", f"-r{RESTART}")


MACHINERY = Machinery(
    collector=Work(re.compile(r"gc_(start|marks|sweep)|garbage_collect")),
    compiler=Work(re.compile(r"rb_[yz]jit_compile_iseq|[yz]jit::codegen")),
)

RUNTIME = Runtime(
    name="Ruby",
    switch=SWITCH,
    traces=re.compile(rb"/(ruby[.\d]*|libruby[^/\n]*)\n"),
    names=re.compile(rb"^(\[JIT\] |zjit::)"),
    enable=enable,
    machinery=MACHINERY,
)
