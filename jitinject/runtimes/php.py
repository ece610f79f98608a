"""PHP 8. Forked workers share one arena and one dump, as any shared mapping implies."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import replace

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import output_of, program_among
from jitinject.support.report import Kind

SETTINGS = {
    "opcache.enable_cli": "1",
    "opcache.jit": "tracing",
    "opcache.jit_buffer_size": "64M",
    "opcache.jit_debug": "0x20",
}
FOLDERS = "PHP_INI_SCAN_DIR"

_ASKED = ("opcache.enable_cli", "opcache.jit", "opcache.jit_buffer_size", "opcache.preload")
_OFF = ("", "0", "off", "disable")
_TRACE = re.compile(rb"TRACE-[-\d]+\$(?P<function>.*?)(?P<line>\$\d+)?")
_EXIT_NUMBER = re.compile(rb"(?<=^jit\$\$trace_exit)_\d+$")


def enable(launch: Launch) -> Launch:
    """Turns the JIT on, unless that would change what a PHP that we can ask prints or runs."""
    if not (php := program_among(launch, r"php[.\d]*")):
        return _with_settings(launch, SETTINGS)
    question = "".join(f'echo get_cfg_var("{name}"), "\\n";' for name in _ASKED)
    answers = (output_of([php, "-r", question], launch.environment) or "").splitlines()
    users = {
        name: value
        for name, value in zip(reversed(_ASKED), reversed(answers), strict=False)
        if value.lower() not in _OFF
    }
    if "opcache.preload" in users and "opcache.enable_cli" not in users:
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "PHP's JIT is left off, since switching opcache on would run your opcache.preload",
            "Only its native code will have names. For them, set opcache.enable_cli=1.",
        )
    switched = _with_settings(launch, {k: v for k, v in SETTINGS.items() if k not in users})
    idle = [php, "-d", "opcache.jit_debug=0", "-r", ";"]
    if output_of(idle, switched.environment) != output_of(idle, launch.environment):
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "PHP's JIT is left off, since PHP complains of it, as it does with Xdebug",
            "Only its native code will have names. Run it without such extensions.",
        )
    return switched


def _with_settings(launch: Launch, settings: Mapping[str, str]) -> Launch:
    """Returns `launch` with a further file of settings.

    PHP reads further settings from a list of folders, where an empty entry is its own.
    """
    text = "".join(f"{name}={value}\n" for name, value in settings.items())
    folder = launch.tools_dir / f"php-{zlib.crc32(text.encode()):08x}"
    folder.mkdir(exist_ok=True)
    file = folder / "jitdump.ini"
    if not file.exists() or file.read_text() != text:
        file.write_text(text)
    users = launch.environment.get(FOLDERS)
    folders = str(folder) if users == "" else f"{users or ''}:{folder}"  # "" means none at all
    return replace(launch, environment={**launch.environment, FOLDERS: folders})


def stable_name(name: bytes) -> bytes:
    """`TRACE-7$spin$4`, a trace from line 4, becomes `JIT$spin`, the function compiled as a whole.

    All closures are called `{closure}`, so they keep the line, which is all that tells them apart.
    """
    if not (trace := _TRACE.fullmatch(name)):
        return _EXIT_NUMBER.sub(b"", name)
    function = trace["function"]
    line = trace["line"] or b""
    return b"JIT$" + function + (line if function.endswith(b"{closure}") else b"")


MACHINERY = Machinery(
    code=re.compile(r"^(JIT|jit)\$\$"),
    collector=Work(re.compile(r"zend_gc_collect_cycles")),
    compiler=Work(re.compile(r"zend_jit_(compile|op_array)")),
)

RUNTIME = Runtime(
    name="PHP",
    switch="php" + "".join(f" -d {name}={value}" for name, value in SETTINGS.items()),
    traces=re.compile(rb"/(opcache\.so|php(-fpm)?[.\d]*)\n"),
    names=re.compile(rb"^(JIT\$|TRACE-\d)"),
    stable_name=stable_name,
    enable=enable,
    machinery=MACHINERY,
)
