"""Compiles the JVM agent, and puts it where JVMs can read it."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from jitinject.support.errors import JitinjectError
from jitinject.support.processes import tried

SOURCES = Path(__file__).with_name("agent")
FLAGS = (
    "-O2",
    "-shared",
    "-fPIC",
    "-pthread",
    "-fno-stack-protector",
    "-Wl,--build-id,-z,nodelete",
)
"""A stack protector needs glibc's loader on some machines, and the agent must load on musl too."""
SHARED = Path("/var/tmp")


def build_agent(folder: Path, java: str = "java") -> Path:
    """Builds the agent, unless that has been done. One agent serves every version of the JVM."""
    if os.path.isdir(folder) and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise JitinjectError(
            f"a JVM cannot load an agent from {folder}, which is mounted noexec. "
            "Choose another folder with XDG_CACHE_HOME."
        )
    text = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    version = hashlib.sha256(text).hexdigest()[:12]
    agent = folder / f"jvm-agent-{os.uname().machine}-{version}.so"
    if agent.exists():
        return agent
    compiler = next(
        filter(None, map(shutil.which, (os.environ.get("CC", ""), "cc", "gcc", "clang"))), None
    )
    if not compiler:
        raise JitinjectError(
            "building the JVM agent takes a C compiler. Install one (apt install gcc), or set CC."
        )
    include = _in_a_jdk("include/jvmti.h", java).parent
    folder.mkdir(0o700, parents=True, exist_ok=True)
    partial = agent.with_suffix(f".{os.getpid()}.partial")
    words = [compiler, *FLAGS, f"-I{include}", f"-I{include}/linux"]
    try:
        done = tried(*words, str(SOURCES / "agent.c"), "-o", str(partial))
        if done.returncode:
            raise JitinjectError(
                f"{compiler} cannot build the JVM agent: {done.stdout.strip()[-500:]}. "
                "Check that the C library's headers are installed (apt install libc6-dev)."
            )
        partial.replace(agent)
    finally:
        partial.unlink(missing_ok=True)
    return agent


def for_every_user(agent: Path) -> Path:
    """Returns a copy of root's agent that every user can read.

    Root's command may change its user, and a JVM that cannot read its agent stops.
    """
    copy = SHARED / f"jitinject-{agent.name}"
    partial = copy.with_suffix(f".{os.urandom(8).hex()}.partial")
    with suppress(OSError):
        if os.geteuid() or os.statvfs(SHARED).f_flag & os.ST_NOEXEC:
            return agent
        if not os.path.lexists(copy) or copy.lstat().st_uid:
            with partial.open("xb") as file:
                os.fchmod(file.fileno(), 0o555)
                file.write(agent.read_bytes())
            partial.replace(copy)
        return copy
    partial.unlink(missing_ok=True)
    return agent


def _in_a_jdk(part: str, java: str) -> Path:
    programs = filter(None, map(shutil.which, (java, "java", "javac")))
    homes = [Path(program).resolve().parent.parent for program in programs]
    homes += [Path(os.environ.get("JAVA_HOME", "/")), *sorted(Path("/usr/lib/jvm").glob("*"))]
    if found := next((home / part for home in homes if (home / part).exists()), None):
        return found
    raise JitinjectError(
        f"found no JDK with {part}. Install one (apt install default-jdk), or set JAVA_HOME."
    )
