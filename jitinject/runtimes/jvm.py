"""The JVM, which needs an agent to write a dump. Its tools load late: a rewrite needs none."""

import re
from collections.abc import Iterator
from enum import IntFlag

from jitinject.errors import JitinjectError
from jitinject.jitdump.layouts import HEADER_SIZE, MAGICS, layouts_for
from jitinject.report import Kind, Notice, notice
from jitinject.runtimes.jvm_names import stable_name
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.source import Source

LAUNCHERS = ("java", "javac", "mvn", "mvnw", "gradle", "gradlew", "kotlin", "scala", "sbt")


class Flaw(IntFlag):
    """Our agent puts `FLAWS_MARK` and these into the padding of the dump's header."""

    NO_FRAME_POINTERS = 1
    INEXACT_LINES = 2


FLAWS_MARK, FLAWS_MASK = 0x4A564D00, 0xFF


def enable(launch: Launch) -> Launch:
    """A command that is no JVM may start one, but must not fail for want of a compiler."""
    from jitinject.runtimes.jvm_tools import build_agent, for_every_user

    try:
        agent = for_every_user(build_agent(launch.tools_dir, *launch.command[:1]))
    except JitinjectError as why:
        if launch.program in LAUNCHERS:
            raise
        if launch.programs.isdisjoint(LAUNCHERS):
            return launch
        return launch.warning(
            Kind.NOT_SWITCHED_ON, "Java methods will have no names", f"For them, {why}"
        )
    options = f'"-agentpath:{agent}={launch.dump_dir}" -XX:+PreserveFramePointer'
    return launch.adding("JAVA_TOOL_OPTIONS", options)


def attach(pid: int, launch: Launch) -> None:
    from jitinject.runtimes.jvm_attach import load_agent
    from jitinject.runtimes.jvm_tools import build_agent

    load_agent(pid, build_agent(launch.tools_dir), launch.dump_dir)


def flaws_of(dump: Source, pid: int) -> Iterator[Notice]:
    header = dump.read(0, HEADER_SIZE)
    if len(header) < HEADER_SIZE or header[:4] not in MAGICS:
        return
    padding = layouts_for(MAGICS[header[:4]]).header.parse(header).padding
    if padding & ~FLAWS_MASK != FLAWS_MARK:
        return
    if padding & Flaw.INEXACT_LINES:
        yield notice(
            Kind.INEXACT_LINES,
            f"the JVM {pid} ran without DebugNonSafepoints until the agent came",
            "Code from before has positions at safepoints only, so its time goes to wrong lines "
            "and wrong inlined methods. Start it with -XX:+UnlockDiagnosticVMOptions "
            "-XX:+DebugNonSafepoints, or with the agent.",
        )
    if padding & Flaw.NO_FRAME_POINTERS:
        yield notice(
            Kind.NO_FRAME_POINTERS,
            f"the JVM {pid} was started without PreserveFramePointer",
            "The callers of compiled methods are missing or wrong. "
            "Start it with -XX:+PreserveFramePointer.",
        )


RUNTIME = Runtime(
    name="JVM",
    switch="java -agentpath:$(jitinject jvm-agent) -XX:+PreserveFramePointer",
    traces=re.compile(rb"/libjvm\.so\n"),
    names=re.compile(
        rb"^(Interpreter|flush_icache_\w*stub|call_stub)$|(^|[L (])java[./](lang|util)[./]"
    ),
    stable_name=stable_name,
    inlining_switch="java -agentpath:$(jitinject jvm-agent)",
    enable=enable,
    attach=attach,
    flaws_of=flaws_of,
)
