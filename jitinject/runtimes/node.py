"""Node.js, and whatever else embeds V8."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from jitinject.jitdump.layouts import LINE_ENTRY_SIZE
from jitinject.jitdump.lines import Entries
from jitinject.report import Kind, Notice
from jitinject.runtimes.origins import Origins, Read
from jitinject.runtimes.runtime import Launch, Runtime

_POSITION = re.compile(rb"(:\d+){1,2}$")
_GARBAGE = re.compile(r"[\x00-\x1f\x7f\ufffd]")
_KIND_AND_TIER = re.compile(
    rb"^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):(?:[~^]|o?[+*]'?)?"
)
_WASM_TIER = re.compile(rb"-(liftoff|turbofan)$")
PADDING = 8

OPTIONS = "NODE_OPTIONS"
SWITCHES = "--perf-prof --interpreted-frames-native-stack --perf-basic-prof"
"""The last one writes a perf map, line by line: a signal loses the buffered end of the dump."""
HIDE_FLAGS = Path(__file__).resolve().with_name("node_hide_flags.cjs")
_LOG = re.compile(r"isolate-0x[0-9a-f]+-(\d+)-v8\.log")
_IDLE_LINES = (b"v8-", b"new,", b"delete,", b"heap-")
"""All that is in a log which nobody asked for."""


def enable(launch: Launch) -> Launch:
    """`--perf-prof` implies unwinding info. The dump goes to the working folder."""
    if not os.access(".", os.W_OK):  # V8 would write its log to the program's standard output
        if launch.programs.isdisjoint(("node", "nodejs")):
            return launch
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            "Node writes its jitdump to the working folder, which you may not write to",
            "Only its native code will have names. Record from another folder.",
        )
    copies_stacks = (launch.call_graph or "").startswith("dwarf")
    may_preload = "permission" not in " ".join(launch.command) + launch.environment.get(OPTIONS, "")
    if launch.program in ("node", "nodejs") and copies_stacks and may_preload:
        # V8 maps part of the binary a second time, and perf's libdw then loses all of it.
        launch = launch.with_options("--no-short-builtin-calls", f"--require={HIDE_FLAGS}")
    return launch.adding(OPTIONS, SWITCHES)


def is_litter(path: Path, pids: Collection[int]) -> bool:
    """Each switch makes V8 open a log, and `NODE_OPTIONS` takes no flag against it."""
    if not (named := _LOG.fullmatch(path.name)) or int(named[1]) not in pids:
        return False
    with path.open("rb") as log:
        return all(line.startswith(_IDLE_LINES) or not line.endswith(b"\n") for line in log)


def stable_name(name: bytes) -> bytes:
    """`JS:*spin /srv/app.js:2:14` loses its `*`. The position keeps namesakes apart.

    A script's top level begins as `Script:` or `Eval:`, and is `JS:` once it is optimised.
    """
    if name.startswith(b"RegExp") and b"(" in name:
        # perf's java_demangle_sym takes "L…;…(…)" for a Java method. The pattern means the same.
        return name.replace(b";", rb"\x3b")
    return _WASM_TIER.sub(b"", _KIND_AND_TIER.sub(b"JS:", name))


def mend_lines(name: bytes, entries: Entries) -> Entries:
    """Node 20 can write freed memory, NULs included, where an entry's file name belongs.

    The length is still right, so all entries have one stride, and the load's name ends with the
    real path: `JS:*spin /srv/app.js:2:14`.
    """
    data, count = entries
    head = _POSITION.sub(b"", name[-4096:])
    longest, shortest = len(data) // count, max(len(data) - PADDING, 0) // count + 1
    for stride in range(longest, max(shortest, LINE_ENTRY_SIZE + 2) - 1, -1):
        length = stride - LINE_ENTRY_SIZE - 1
        if head[-length - 1 : -length] == b" " and not any(data[stride - 1 :: stride][:count]):
            return Entries(_with_path(data[: count * stride], stride, head[-length:]), count)
    return entries


def _with_path(data: bytes, stride: int, path: bytes) -> bytes:
    if data.count(path + b"\0") * stride == len(data):
        return data
    mended = bytearray(data)
    for start in range(LINE_ENTRY_SIZE, len(data), stride):
        written = data[start : start + len(path)].decode(errors="replace")
        if _GARBAGE.search(written) or not re.search("[/:.]", written):  # else an inlined file
            mended[start : start + len(path)] = path
    return bytes(mended)


def origins(read: Read, recorded: float, warn: Callable[[Notice], None]) -> Origins:
    from jitinject.runtimes.script_origins import ScriptOrigins  # only `--methods` needs it

    return ScriptOrigins(read, recorded, warn)


RUNTIME = Runtime(
    name="Node",
    switch=f"node {SWITCHES}",
    traces=re.compile(rb"/(node|nodejs|libnode\.so[.\d]*)\n"),
    names=re.compile(rb"^(Builtin|BytecodeHandler|JS|LazyCompile|Function|Eval|Script):"),
    stable_name=stable_name,
    origins=origins,
    enable=enable,
    is_litter=is_litter,
    adds_text_offset=True,
    text_offset_on_32_bits=0x34,
    mend_lines=mend_lines,
)
