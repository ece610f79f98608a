"""The JVM, which needs an agent to write a dump. Its tools load late: a rewrite needs none."""

import re
from collections.abc import Iterator
from enum import IntFlag

from jitinject.formats.jitdump.dump import Dump
from jitinject.formats.jitdump.layouts import HEADER_SIZE, MAGICS, layouts_for
from jitinject.runtimes.jvm.names import stable_name
from jitinject.runtimes.machinery import Machinery, Reason, Work
from jitinject.runtimes.runtime import Launch, OwnFrames, Runtime
from jitinject.support.errors import JitinjectError
from jitinject.support.report import Kind, Notice, notice
from jitinject.support.source import Source

LAUNCHERS = (
    "java", "javac", "javadoc", "jshell", "mvn", "mvnw", "gradle", "gradlew", "ant",
    "kotlin", "kotlinc", "scala", "scalac", "sbt", "groovy", "clojure", "lein",
)  # fmt: skip
FRAME_POINTERS = "-XX:+PreserveFramePointer"


class Flaw(IntFlag):
    """Our agent puts `FLAWS_MARK` and these into the padding of the dump's header."""

    NO_FRAME_POINTERS = 1
    INEXACT_LINES = 2
    UNKNOWN_LAYOUT = 4
    ENDED_EARLY = 8


FLAWS_MARK = 0x4A564D00
FLAWS_MASK = 0xFF


def enable(launch: Launch) -> Launch:
    """Adds the agent for any JVM that the command starts.

    A command that is no JVM must not fail for want of a compiler.
    """
    from jitinject.runtimes.jvm.clashes import clashing_option
    from jitinject.runtimes.jvm.tools import build_agent, for_every_user

    if option := clashing_option(launch.command, launch.environment):
        return launch.warning(
            Kind.NOT_SWITCHED_ON,
            f"Java methods will have no names, since a JVM with {option} refuses any agent",
            "For names, leave that option out.",
        ).adding("JAVA_TOOL_OPTIONS", FRAME_POINTERS)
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
    options = f'"-agentpath:{agent}={launch.dump_dir}"'
    if not launch.is_unwound:
        options += f" {FRAME_POINTERS}"
    return launch.adding("JAVA_TOOL_OPTIONS", options)


def attach(pid: int, launch: Launch) -> None:
    from jitinject.runtimes.jvm.attach import load_agent
    from jitinject.runtimes.jvm.tools import build_agent

    load_agent(pid, build_agent(launch.tools_dir), launch.dump_dir)


def own_frames(dump: Dump) -> OwnFrames | None:
    if not len(dump.index.jvm_frames):
        return None
    from jitinject.runtimes.jvm.unwinding import HotSpotFrames

    return HotSpotFrames(dump)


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
            "Start it with -XX:+PreserveFramePointer, or use `jitinject record`.",
        )
    if padding & Flaw.UNKNOWN_LAYOUT:
        yield notice(
            Kind.UNNAMED_INTERPRETED,
            f"the agent does not know how the JVM {pid} lays out its frames or its methods",
            "Interpreted methods have no names, and callers may need -XX:+PreserveFramePointer. "
            "It knows HotSpot from Java 8 to 27.",
        )
    if padding & Flaw.ENDED_EARLY:
        yield notice(
            Kind.DAMAGED_DUMP,
            f"the JVM {pid} could not write its dump to the end",
            "Later code has no names, or those of the code that lay there before. "
            "Check the free space and `ulimit -f`, or set JITDUMPDIR to another folder.",
        )


MACHINERY = Machinery(
    # A method's name has a dot before any space. Method handles and lambdas have glue code.
    code=re.compile(
        r"^[^.]*$|^[^.]* |\$\$Lambda\.|^java\.lang\.invoke\.(LambdaForm\$|\w+\$Holder\.)"
    ),
    collector=Work(
        re.compile(r"VM_(G1|Gen|Serial|Parallel|Z|X|Shenandoah|CollectFor)\w*::doit"),
        re.compile(r"GC Thread|G1 |[ZX](Worker|Driver|Director|Stat|Un)|Shenand|Par(allel)? ?GC"),
    ),
    compiler=Work(re.compile(r"CompileBroker::"), re.compile(r"C[12] Comp|JVMCI|Sweeper")),
    library=re.compile(r"^(java|javax|jdk|sun)\."),
    takes_lock=re.compile(
        r"ObjectMonitor::[eE]nter|java\.util\.concurrent\.locks\.Reentrant[\w$]*Lock\.lock"
    ),
    waits=(
        (Reason.SLEEP, r"^java\.lang\.Thread\.sleep|^JVM_Sleep"),
        (Reason.LOCK, r"\.locks\.StampedLock\.(read|write)Lock"),
        (
            Reason.IDLE,
            r"\.(ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork|ReferenceQueue\.remove"
            r"|Reference\.waitForReferencePendingList"
            r"|QueuedThreadPool\$Runner\.idleJobPoll|(ServerSocketChannel|NioSocket)Impl\.accept)",
        ),
    ),
    less_garbage=(
        "Run with -Xlog:gc. If the heap is nearly full after each collection, raise -Xmx; "
        "otherwise allocate less in the hottest methods."
    ),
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
    own_frames=own_frames,
    flaws_of=flaws_of,
    machinery=MACHINERY,
)
