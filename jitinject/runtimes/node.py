"""Node.js, and whatever else embeds V8."""

import re

from jitinject.jitdump.layouts import LINE_ENTRY_SIZE
from jitinject.jitdump.lines import Entries
from jitinject.runtimes.runtime import Launch, Runtime

_POSITION = re.compile(rb"(:\d+){1,2}$")
_GARBAGE = re.compile(r"[\x00-\x1f\x7f\ufffd]")
_KIND_AND_TIER = re.compile(
    rb"^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):(?:[~^]|o?[+*]'?)?"
)
_WASM_TIER = re.compile(rb"-(liftoff|turbofan)$")
PADDING = 8


def enable(launch: Launch) -> Launch:
    """`--perf-prof` implies unwinding info. The dump goes to the working folder."""
    if launch.program in ("node", "nodejs") and (launch.call_graph or "").startswith("dwarf"):
        # V8 maps part of the binary a second time, and perf's libdw then loses all of it.
        launch = launch.with_options("--no-short-builtin-calls")
    return launch.adding("NODE_OPTIONS", "--perf-prof --interpreted-frames-native-stack")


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


RUNTIME = Runtime(
    name="Node",
    switch="node --perf-prof --interpreted-frames-native-stack",
    traces=re.compile(rb"/(node|nodejs|libnode\.so[.\d]*)\n"),
    names=re.compile(rb"^(Builtin|BytecodeHandler|JS|LazyCompile|Function|Eval|Script):"),
    stable_name=stable_name,
    enable=enable,
    adds_text_offset=True,
    mend_lines=mend_lines,
)
