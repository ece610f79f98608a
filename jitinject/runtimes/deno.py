"""Deno, which embeds V8. Its dumps are like Node's in every way, and are taken for Node's."""

import os
import re

from jitinject.report import Kind
from jitinject.runtimes import node
from jitinject.runtimes.runtime import Launch, Runtime

FLAGS = "DENO_V8_FLAGS"
SWITCHES = ",".join(node.SWITCHES.split())


def enable(launch: Launch) -> Launch:
    if os.access(".", os.W_OK):
        return launch.adding(FLAGS, SWITCHES, separator=",")
    if "deno" not in launch.programs:
        return launch
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        "Deno writes its jitdump to the working folder, which you may not write to",
        "Only its native code will have names. Record from another folder.",
    )


RUNTIME = Runtime(
    name="Deno",
    switch=f"{FLAGS}={SWITCHES}",
    traces=re.compile(rb"/deno\n"),
    enable=enable,
)
