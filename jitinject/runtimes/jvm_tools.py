"""Builds the JVM agent, and loads it into a running JVM."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jitinject.errors import JitinjectError
from jitinject.store.roots import has_own_root, resolved_in

SOURCE = Path(__file__).with_name("jvm_agent.c")
ATTACH_SECONDS = 60


def build_agent(folder: Path, java: str = "java") -> Path:
    """The agent for this source and machine, which serves any version of the JVM."""
    version = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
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
    words = [compiler, "-O2", "-shared", "-fPIC", "-pthread", f"-I{include}", f"-I{include}/linux"]
    try:
        done = _run(*words, str(SOURCE), "-o", str(partial))
        if done.returncode:
            raise JitinjectError(
                f"{compiler} cannot build the JVM agent: {done.stdout.strip()[-500:]}. "
                "Check that the C library's headers are installed (apt install libc6-dev)."
            )
        partial.replace(agent)
    finally:
        partial.unlink(missing_ok=True)
    return agent


def load_agent(pid: int, agent: Path, dump_dir: Path) -> None:
    jcmd = _in_a_jdk("bin/jcmd", "java")
    with _readable_by(pid, agent) as path:
        try:
            said = _run(
                str(jcmd), str(pid), "JVMTI.agent_load", f'"{path}"', f'"{dump_dir}"'
            ).stdout
        except subprocess.TimeoutExpired:
            said = "it does not answer"
    if "return code: 0" not in said:
        raise JitinjectError(
            f"cannot load the agent into the JVM {pid}: {' '.join(said.split())[:300]}. "
            "Run as its user or as root, or start it with `jitinject record -- java ...`."
        )


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        text=True,
        timeout=ATTACH_SECONDS,
    )


def _in_a_jdk(part: str, java: str) -> Path:
    programs = filter(None, map(shutil.which, (java, "java", "javac")))
    homes = [Path(program).resolve().parent.parent for program in programs]
    homes += [Path(os.environ.get("JAVA_HOME", "/")), *sorted(Path("/usr/lib/jvm").glob("*"))]
    if found := next((home / part for home in homes if (home / part).exists()), None):
        return found
    raise JitinjectError(
        f"found no JDK with {part}. Install one (apt install default-jdk), or set JAVA_HOME."
    )


@contextmanager
def _readable_by(pid: int, agent: Path) -> Iterator[str]:
    """A JVM in a container, or of another user, gets a copy in its /tmp for the moment."""
    if not has_own_root(pid) and os.stat(f"/proc/{pid}").st_uid == os.geteuid():
        yield str(agent)
        return
    name = f"jitinject-{os.urandom(8).hex()}.so"
    with resolved_in(f"/proc/{pid}/root", b"/tmp") as (parent, tmp):
        folder = os.open(tmp, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as copy:
            os.fchmod(copy.fileno(), 0o555)
            copy.write(agent.read_bytes())
        try:
            yield f"/tmp/{name}"
        finally:
            os.unlink(name, dir_fd=folder)
    finally:
        os.close(folder)
