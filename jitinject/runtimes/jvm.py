"""The JVM, which needs an agent to write a dump. Its tools load late: a rewrite needs none."""

import re

from jitinject.errors import JitinjectError
from jitinject.runtimes.jvm_names import stable_name
from jitinject.runtimes.runtime import Launch, Runtime

LAUNCHERS = ("java", "javac", "mvn", "mvnw", "gradle", "gradlew", "kotlin", "scala", "sbt")


def enable(launch: Launch) -> Launch:
    """A command that is no JVM may start one, but must not fail for want of a compiler."""
    from jitinject.runtimes.jvm_tools import build_agent

    try:
        agent = build_agent(launch.tools_dir, *launch.command[:1])
    except JitinjectError:
        if launch.program in LAUNCHERS:
            raise
        return launch
    options = f'"-agentpath:{agent}={launch.dump_dir}" -XX:+PreserveFramePointer'
    return launch.adding("JAVA_TOOL_OPTIONS", options)


def attach(pid: int, launch: Launch) -> None:
    from jitinject.runtimes.jvm_tools import build_agent, load_agent

    load_agent(pid, build_agent(launch.tools_dir), launch.dump_dir)


RUNTIME = Runtime(
    name="JVM",
    switch="java -agentpath:$(jitinject jvm-agent) -XX:+PreserveFramePointer",
    traces=re.compile(rb"/libjvm\.so\n"),
    names=re.compile(
        rb"^(Interpreter|flush_icache_\w*stub|call_stub)$|(^|[L (])java[./](lang|util)[./]"
    ),
    stable_name=stable_name,
    enable=enable,
    attach=attach,
)
