""".NET. Its code lives in `/memfd:doublemapper`, and some stubs are in the perf map alone."""

import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

from jitinject.formats.jitdump.code import Tier
from jitinject.runtimes.machinery import Machinery, Reason, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.processes import open_files
from jitinject.support.store.roots import resolved_in

SETTINGS = {"PerfMapEnabled": "1", "PerfMapStubGranularity": "2"}
"""1 is dump and map; a granularity of 2 names each stub instead of the block around it."""
SWITCH = "DOTNET_PerfMapEnabled=1"

MESSAGE = struct.Struct("<14s H BB 2x")
"""Of the diagnostic protocol: its name, the size with the payload, and the command's set and id."""
PROTOCOL = b"DOTNET_IPC_V1"
ENABLE_PERF_MAP, DISABLE_PERF_MAP, DONE = (4, 5), (4, 6), (0xFF, 0)
ANSWER_SECONDS = 60

_TIER = re.compile(rb"(?<=\))\[\w+\]$")
_STUB_NUMBER = re.compile(rb"(?<=^stub)<\d+>")


def enable(launch: Launch) -> Launch:
    """Ours would win over a variable of the user's that has the older prefix."""
    settings = SETTINGS | {"PerfMapJitDumpPath": str(launch.dump_dir)}
    unset = (name for name in settings if f"COMPlus_{name}" not in launch.environment)
    return launch.setting(**{f"DOTNET_{name}": settings[name] for name in unset})


def attach(pid: int, launch: Launch) -> None:
    """The runtime first lists the code that it has already."""
    try:
        _ask(pid, ENABLE_PERF_MAP, struct.pack("<I", int(SETTINGS["PerfMapEnabled"])))
    except (OSError, Unavailable, struct.error) as why:
        reason = why.strerror or why if isinstance(why, OSError) else why
        raise JitinjectError(
            f"cannot switch jitdump on in .NET (pid {pid}): {reason}. "
            f"That takes .NET 8, and its user or root. Or start it with {SWITCH}."
        ) from None


def detach(pid: int) -> None:
    with suppress(OSError, Unavailable, struct.error):  # it may have ended
        _ask(pid, DISABLE_PERF_MAP, b"")


def _ask(pid: int, command: tuple[int, int], payload: bytes) -> None:
    with (
        resolved_in(f"/proc/{pid}/root", _diagnostic_socket(pid)) as (folder, name),
        socket.socket(socket.AF_UNIX) as connection,
    ):
        connection.settimeout(ANSWER_SECONDS)
        connection.connect(b"/proc/self/fd/%d/%s" % (folder, name))
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", peer)[0] != pid:
            raise Unavailable("another process listens at its socket")
        connection.sendall(MESSAGE.pack(PROTOCOL, MESSAGE.size + len(payload), *command) + payload)
        with connection.makefile("rb") as answer:
            if MESSAGE.unpack_from(answer.read(MESSAGE.size + 4))[2:] != DONE:
                raise Unavailable("it does not know the command")


def _diagnostic_socket(pid: int) -> bytes:
    own = set(open_files(pid).values())
    listing = Path(f"/proc/{pid}/net/unix").read_bytes()
    for inode, path in re.findall(rb" (\d+) (/.*/dotnet-diagnostic-[-\d]+socket)$", listing, re.M):
        if f"socket:[{os.fsdecode(inode)}]" in own:
            return bytes(path)
    raise Unavailable("it has no diagnostic socket that we may see")


def stable_name(name: bytes) -> bytes:
    """`void [app] Main::Run()[OptimizedTier1]` loses its tier, and `stub<12>` its number."""
    return _STUB_NUMBER.sub(b"", _TIER.sub(b"", name))


MACHINERY = Machinery(
    code=re.compile(r"^stub|::IL_STUB_|^Generate\w+Stub"),
    collector=Work(re.compile(r"(WKS|SVR)::"), re.compile(r"\.NET (Server GC|BGC)")),
    compiler=Work(re.compile(r"\[libclrjit|Compiler::"), re.compile(r"\.NET Tiered")),
    waits=(
        (Reason.SLEEP, r"System\.Threading\.Thread::Sleep"),
        (Reason.LOCK, r"System\.Threading\.(Monitor|Lock)::\w*Enter"),
        (Reason.IDLE, r"System\.Threading\.LowLevelLifoSemaphore::Wait"),
    ),
    less_garbage="Allocate less in the hottest methods, or try DOTNET_gcServer=1.",
)

# PreJIT is code that was compiled ahead of time, which the runtime replaces when it is hot.
TIER_MARKS = {
    Tier.BASELINE: rb".*\)\[(?:QuickJitted|MinOptJitted|PreJIT|InstrumentedTier|Tier0\w*)\]$",
    Tier.OPTIMIZED: rb".*\)\[(?:Optimized\w*|InstrumentedTierOptimized|Tier1\w*|FullOpt\w*)\]$",
}

RUNTIME = Runtime(
    name=".NET",
    switch=SWITCH,
    traces=re.compile(rb"/libcoreclr\.so\n"),
    names=re.compile(rb"^stub[ <]|\[System\.Private\.CoreLib\]"),
    stable_name=stable_name,
    enable=enable,
    attach=attach,
    detach=detach,
    machinery=MACHINERY,
    tier_marks=tuple(TIER_MARKS.items()),
)
