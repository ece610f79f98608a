"""PHP 8. Forked workers share one arena and one dump, as any shared mapping implies."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import output_of, program_among
from jitinject.support.report import Kind

JIT_ON = "-d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=64M"
DUMP_ON = "opcache.jit_debug=0x20"
FOLDERS = "PHP_INI_SCAN_DIR"

_PROGRAM = r"php[.\d]*"
_IS_ON = 'echo function_exists("opcache_get_status") && @opcache_get_status(false)["jit"]["on"];'
_TRACE = re.compile(rb"TRACE-[-\d]+\$(?P<function>.*?)(?P<line>\$\d+)?")
_EXIT_NUMBER = re.compile(rb"(?<=^jit\$\$trace_exit)_\d+$")


def enable(launch: Launch) -> Launch:
    """Has the JIT's code named. Whether the JIT is on is the user's choice."""
    if php := program_among(launch, _PROGRAM):
        harmless = ["-d", "opcache.preload=", "-d", "opcache.jit_debug=0", "-r", _IS_ON]
        answer = output_of([php, *_own_settings(launch), *harmless], launch.environment)
        if answer is not None and not answer.endswith("1"):
            launch = launch.warning(
                Kind.NOT_SWITCHED_ON,
                "PHP runs without its JIT, so only its native code will have names",
                f"To see your functions, turn the JIT on: php {JIT_ON}",
            )
    return _with_dump(launch)


def _own_settings(launch: Launch) -> Iterator[str]:
    """Yields those options of the first PHP command that choose its settings."""
    command = next(one for one in launch.commands if re.fullmatch(_PROGRAM, Path(one[0]).name))
    words = iter(command[1:])
    for word in takewhile(lambda word: word.startswith("-"), words):
        if word[:2] in ("-d", "-c", "-n"):
            yield from [word, next(words, "")] if word in ("-d", "-c") else [word]


def _with_dump(launch: Launch) -> Launch:
    """Returns `launch` with a further file of settings.

    PHP reads further settings from a list of folders, where an empty entry is its own.
    """
    text = DUMP_ON + "\n"
    folder = launch.tools_dir / "php"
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
    switch=f"php {JIT_ON} -d {DUMP_ON}",
    traces=re.compile(rb"/(opcache\.so|php(-fpm)?[.\d]*)\n"),
    names=re.compile(rb"^(JIT\$|TRACE-\d)"),
    stable_name=stable_name,
    enable=enable,
    machinery=MACHINERY,
)
