"""PHP 8. Forked workers share one arena and one dump, as any shared mapping implies."""

import re
from dataclasses import replace

from jitinject.runtimes.runtime import Launch, Runtime

SETTINGS = """\
opcache.enable_cli=1
opcache.jit=tracing
opcache.jit_buffer_size=64M
opcache.jit_debug=0x20
"""

_TRACE = re.compile(rb"TRACE-[-\d]+\$(?P<function>.*?)(?P<line>\$\d+)?")
_EXIT_NUMBER = re.compile(rb"(?<=^jit\$\$trace_exit)_\d+$")


def enable(launch: Launch) -> Launch:
    """PHP reads further settings from folders; the empty entry stands for its own."""
    folder = launch.tools_dir / "php"
    folder.mkdir(exist_ok=True)
    settings = folder / "jitdump.ini"
    if not settings.exists() or settings.read_text() != SETTINGS:
        settings.write_text(SETTINGS)
    folders = f"{launch.environment.get('PHP_INI_SCAN_DIR', '')}:{folder}"
    return replace(launch, environment={**launch.environment, "PHP_INI_SCAN_DIR": folders})


def stable_name(name: bytes) -> bytes:
    """`TRACE-7$spin$4`, a trace from line 4, becomes `JIT$spin`, the function compiled as a whole.

    All closures are called `{closure}`, so they keep the line, which is all that tells them apart.
    """
    if not (trace := _TRACE.fullmatch(name)):
        return _EXIT_NUMBER.sub(b"", name)
    function, line = trace["function"], trace["line"] or b""
    return b"JIT$" + function + (line if function.endswith(b"{closure}") else b"")


RUNTIME = Runtime(
    name="PHP",
    switch="php -d " + " -d ".join(SETTINGS.split()),
    traces=re.compile(rb"/(opcache\.so|php(-fpm)?[.\d]*)\n"),
    names=re.compile(rb"^(JIT\$|TRACE-\d)"),
    stable_name=stable_name,
    enable=enable,
)
