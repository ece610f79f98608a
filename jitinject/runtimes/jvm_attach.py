"""Loads an agent into a running JVM through HotSpot's attach protocol, alike from Java 8 on.

Given a file `.attach_pidN` and a SIGQUIT, the JVM listens at `/tmp/.java_pidN`. A request is a
version, a command and three arguments, each ended by NUL. The answer begins with a status line.
"""

import os
import re
import signal
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jitinject.errors import JitinjectError, Unavailable
from jitinject.store.roots import has_own_root, resolved_in

LISTEN_SECONDS = 10
ANSWER_SECONDS = 60
SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
LONGEST_ANSWER = 4096


def load_agent(pid: int, agent: Path, dump_dir: Path) -> None:
    try:
        jvm = _Jvm(pid)
        with jvm.readable(agent) as path:
            folder = str(dump_dir) if jvm.shares_our_files else jvm.folder_for_code(str(dump_dir))
            answer = jvm.ask("load", path, "true", folder)
        if not re.fullmatch(r"0\s+(return code: )?0\s*", answer):
            raise Unavailable("it answers " + " ".join(answer.split()[1:])[:300])
    except (OSError, Unavailable) as why:
        reason = why.strerror or why if isinstance(why, OSError) else why
        raise JitinjectError(
            f"cannot load the agent into the JVM {pid}: {reason}. "
            "Run as its user or as root, or start it with `jitinject record -- java ...`."
        ) from None


class _Jvm:
    def __init__(self, pid: int) -> None:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        status = {line.partition(":")[0]: line.split()[1:] for line in lines}
        if (process := int(status["Tgid"][0])) != pid:
            raise JitinjectError(f"{pid} is a thread of the JVM {process}. Record that with -p.")
        self._pid = pid
        self._inner_pid = status.get("NSpid", [pid])[-1]
        self._uid = int(status["Uid"][1])
        self._gid = int(status["Gid"][1])
        self._catches_quit = bool(int(status["SigCgt"][0], 16) >> signal.SIGQUIT - 1 & 1)
        self.shares_our_files = not has_own_root(pid) and self._uid == os.geteuid()

    def ask(self, command: str, first: str, second: str, third: str) -> str:
        request = "\0".join(["1", command, first, second, third, ""])
        with self._folder("/tmp") as tmp, socket.socket(socket.AF_UNIX) as connection:
            address = f"/proc/self/fd/{tmp}/.java_pid{self._inner_pid}"
            connection.settimeout(ANSWER_SECONDS)
            if not self._connected(connection, address):
                self._wake(connection, address, tmp)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[0] != self._pid:
                raise Unavailable("another process listens at its socket")
            connection.sendall(os.fsencode(request))
            with connection.makefile("rb") as answer:
                return answer.read(LONGEST_ANSWER).decode(errors="replace")

    def _connected(self, connection: socket.socket, address: str) -> bool:
        with suppress(FileNotFoundError, ConnectionRefusedError), self._as_its_user():
            connection.connect(address)
            return True
        return False

    def _wake(self, connection: socket.socket, address: str, tmp: int) -> None:
        """Where a JVM will not listen, the signal would end it, or make it print all its stacks."""
        settings = (Path(f"/proc/{self._pid}/{one}").read_bytes() for one in ("cmdline", "environ"))
        if b"-XX:+DisableAttachMechanism" in b"".join(settings):
            raise Unavailable("it runs with -XX:+DisableAttachMechanism")
        if not self._catches_quit:
            raise Unavailable("it is still starting, or runs with -Xrs")
        with self._file(tmp, f".attach_pid{self._inner_pid}", b""):
            os.kill(self._pid, signal.SIGQUIT)
            deadline = time.monotonic() + LISTEN_SECONDS
            while not self._connected(connection, address):
                if time.monotonic() > deadline:
                    raise Unavailable("it does not answer")
                time.sleep(0.01)

    @contextmanager
    def readable(self, agent: Path) -> Iterator[str]:
        """Yields a path of the agent. A JVM in a container or of another user gets a copy."""
        if self.shares_our_files:
            yield str(agent)
            return
        path = self.folder_for_code()
        name = f"{agent.stem}-{os.urandom(8).hex()}.so"
        with self._folder(path) as folder, self._file(folder, name, agent.read_bytes()):
            yield f"{path}/{name}"

    def folder_for_code(self, *preferred: str) -> str:
        """Returns a folder where the JVM may write a file, and map it executable."""
        for path in (*preferred, *SHARED_FOLDERS):
            with suppress(OSError), self._folder(path) as folder, self._as_its_user():
                writable = os.access(".", os.W_OK, dir_fd=folder, effective_ids=True)
                if writable and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
                    return path
        raise Unavailable(f"it may run code from none of {', '.join(SHARED_FOLDERS)}")

    @contextmanager
    def _folder(self, path: str) -> Iterator[int]:
        with resolved_in(f"/proc/{self._pid}/root", os.fsencode(path)) as (parent, name):
            folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _file(self, folder: int, name: str, content: bytes) -> Iterator[None]:
        with self._as_its_user():
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o500, dir_fd=folder)
        try:
            with open(fd, "wb") as file:
                file.write(content)
            yield
        finally:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)

    @contextmanager
    def _as_its_user(self) -> Iterator[None]:
        """Java 8 listens to no other, not even to root."""
        with ExitStack() as back:
            if os.geteuid() == 0:
                back.callback(os.setegid, os.getegid())
                os.setegid(self._gid)
                back.callback(os.seteuid, 0)
                os.seteuid(self._uid)
            yield
