"""Bun, and whatever else embeds JavaScriptCore. Its dump is called `jit-TID-PID.dump`."""

import os
import re
import shutil
import subprocess

from jitinject.formats.jitdump.code import Tier
from jitinject.runtimes.machinery import Machinery, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.runtimes.trial import TRIAL_SECONDS
from jitinject.support.report import Kind

PROGRAMS = ("bun", "bunx", "bun.exe")

_TIER = re.compile(rb"^JSC-(?:Baseline|DFG|FTL): ")


def enable(launch: Launch) -> Launch:
    """Sets the variables, if a trial shows that this Bun knows them. Another refuses to run."""
    if launch.programs.isdisjoint(PROGRAMS):
        return launch
    program = next((word for word in launch.command if os.path.basename(word) in PROGRAMS), "bun")
    folder = launch.dump_dir.parent  # A Bun that starts after ours has been removed would crash.
    switched = launch.setting(BUN_JSC_useJITDump="1", BUN_JSC_jitDumpDirectory=str(folder))
    if _runs(program, {**switched.environment, "BUN_JSC_useJITDump": "0"}):
        return switched
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        f"{program} does not run with BUN_JSC_useJITDump and BUN_JSC_jitDumpDirectory",
        "Only its native code will have names. Use a newer Bun, such as 1.5.",
    )


def _runs(program: str, environment: dict[str, str]) -> bool:
    """Runs an empty script, away from any bunfig, and as `bun`: `bunx` takes `-e` for a package."""
    try:
        subprocess.run(
            ["bun", "-e", "0"], executable=os.path.abspath(shutil.which(program) or program),
            env=environment, cwd="/", stdin=subprocess.DEVNULL, capture_output=True,
            timeout=TRIAL_SECONDS, check=True,
        )  # fmt: skip
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def stable_name(name: bytes) -> bytes:
    """Takes the tier from `JSC-FTL: spin#BCFUJO`. The hash of its source keeps namesakes apart."""
    return _TIER.sub(b"JSC: ", name)


MACHINERY = Machinery(
    code=re.compile(r"^JSC(?!: .*#)"),
    collector=Work(threads=re.compile(r"HeapHelper|Heap Helper|JSC Heap")),
    compiler=Work(threads=re.compile(r"JITWorker|JIT Worklist")),
    compiles_per_thread=True,
)

TIER_MARKS = {
    Tier.BASELINE: rb"JSC-Baseline: ",
    Tier.OPTIMIZED: rb"JSC-(?:DFG|FTL): ",
}

RUNTIME = Runtime(
    name="Bun",
    switch="BUN_JSC_useJITDump=1 BUN_JSC_jitDumpDirectory=/tmp",
    traces=re.compile(rb"/bunx?(\.exe|-profile)?\n"),
    names=re.compile(rb"^JSC(-\w+)?: "),
    stable_name=stable_name,
    enable=enable,
    machinery=MACHINERY,
    tier_marks=tuple(TIER_MARKS.items()),
)
