"""The JVM, which needs an agent to write a dump. Ours is built on first use."""

import re
from pathlib import Path

from jitinject.errors import JitinjectError
from jitinject.runtimes.runtime import Launch, Runtime

AGENT_SOURCE = Path(__file__).with_name("jvm_agent.c")
LAUNCHERS = (
    "java",
    "javac",
    "jshell",
    "mvn",
    "mvnw",
    "gradle",
    "gradlew",
    "kotlin",
    "scala",
    "sbt",
)


def enable(launch: Launch) -> Launch:
    """A command that is no JVM may start one, but must not fail for want of a compiler."""
    try:
        agent = build_agent(
            launch.tools_dir, launch.command[0] if launch.program == "java" else None
        )
    except JitinjectError:
        if launch.program in LAUNCHERS:
            raise
        return launch
    options = f'"-agentpath:{agent}={launch.dump_dir}" -XX:+PreserveFramePointer'
    return launch.adding("JAVA_TOOL_OPTIONS", options)


def attach(pid: int, launch: Launch) -> None:
    raise NotImplementedError


RUNTIME = Runtime(
    name="JVM",
    switch="java -agentpath:$(jitinject jvm-agent) -XX:+PreserveFramePointer",
    traces=re.compile(rb"/libjvm\.so\n"),
    names=re.compile(rb"^(Interpreter|flush_icache_stub|call_stub)$|^L?java[./]lang", re.M),
    enable=enable,
    attach=attach,
)
