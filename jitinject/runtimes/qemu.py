"""QEMU in user mode. A piece of code is a block of the guest's, named after the guest's symbol."""

import os
import re

from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime

_OFFSET = re.compile(rb"\+0x[0-9a-f]+$")


def enable(launch: Launch) -> Launch:
    """The kernel may start QEMU for any command. Its dump would land in a child's own folder."""
    if launch.program.startswith("qemu-") and os.access(".", os.W_OK):
        return launch.setting(QEMU_JITDUMP="1")
    return launch.setting(QEMU_PERFMAP="1")


def stable_name(name: bytes) -> bytes:
    """`spin+0x1c` is a block of `spin`. One without a symbol has only its address: `guest-0x40`."""
    return _OFFSET.sub(b"", name)


MACHINERY = Machinery(code=re.compile(r"^tcg-prologue"), compiler=Work(re.compile(r"tb_gen_code")))

RUNTIME = Runtime(
    name="QEMU",
    switch="QEMU_JITDUMP=1, or qemu-system -jitdump (8.0 and later)",
    traces=re.compile(rb"/qemu-[^/\n]*\n"),
    names=re.compile(rb"^guest-0x|^tcg-prologue|^[\w.]+\+0x[0-9a-f]+$"),
    stable_name=stable_name,
    enable=enable,
    machinery=MACHINERY,
)
