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
from functools import cached_property
from pathlib import Path

from jitinject.runtimes.jvm import counters
from jitinject.runtimes.jvm.smaps import smaps_in
from jitinject.support.errors import JitinjectError, Unavailable
from jitinject.support.store.roots import has_own_root, resolved_in

LISTEN_SECONDS = 10
ANSWER_SECONDS = 60
SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
LONGEST_ANSWER = 4096
MOST_OPTION_FILES = 32
AS_ITS_USER = "Run as its user or as root, or start it with `jitinject record -- java ...`."
FROM_THE_START = "Start it with `jitinject record -- java ...`, which needs no attach."


def load_agent(pid: int, agent: Path, dump_dir: Path) -> None:
    try:
        jvm = _Jvm(pid)
        jvm.check_that_it_listens()
        folder = str(dump_dir) if jvm.shares_our_files else jvm.folder_for_code(str(dump_dir))
        with jvm.readable(agent) as path, jvm.with_its_smaps(folder):
            answer = jvm.ask("load", path, "true", folder)
        if not re.fullmatch(r"0\s+(return code: )?0\s*", answer):
            raise Unavailable("it answers " + " ".join(answer.split()[1:])[:300])
    except (OSError, Unavailable) as why:
        reason = why.strerror or why if isinstance(why, OSError) else why
        remedy = AS_ITS_USER if isinstance(why, PermissionError) else FROM_THE_START
        raise JitinjectError(
            f"cannot load the agent into the JVM {pid}: {reason}. {remedy}"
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

    def check_that_it_listens(self) -> None:
        """One that does not would answer our signal by printing all its stacks."""
        if capabilities := self._counters.get("sun.rt.jvmCapabilities"):
            is_deaf = capabilities.startswith(b"0")
        else:  # It publishes no counters, so its options are all that there is to go by.
            words = b" ".join(self._proc(one).read_bytes() for one in ("cmdline", "environ"))
            files = re.findall(rb"(?:@|-XX:(?:VMOptionsFile|Flags)=)([^\0 ]+)", words)
            for name in files[:MOST_OPTION_FILES]:
                with suppress(OSError):
                    words += self._beginning(self._its_path(name))
            is_deaf = b"+DisableAttachMechanism" in words
        if is_deaf:
            raise Unavailable("it runs with -XX:+DisableAttachMechanism")

    @contextmanager
    def with_its_smaps(self, folder: str) -> Iterator[None]:
        """Its class path may be cut off or incomplete, so the jars that it has open count too."""
        entries = self._counters.get("java.property.java.class.path", b"").split(b":")
        opened = [one for one in self._proc("fd").iterdir() if _is_a_jar(one)]
        with self._as_its_user():
            smaps = smaps_in([*map(self._its_path, filter(None, entries)), *opened])
        with self._folder(folder) as fd, self._file(fd, f"jit-{self._inner_pid}.smaps", smaps):
            yield

    @cached_property
    def _counters(self) -> dict[str, bytes]:
        mapped = rb"(/\S*/hsperfdata_[^/\n]*/%s)$" % str(self._inner_pid).encode()
        for path in re.findall(mapped, self._proc("maps").read_bytes(), re.M)[:1]:
            with suppress(OSError):
                return counters.texts_in(self._beginning(self._its_path(path)))
        return {}

    def _proc(self, name: str) -> Path:
        return Path(f"/proc/{self._pid}", name)

    def _its_path(self, path: bytes) -> Path:
        return self._proc("root" if path.startswith(b"/") else "cwd") / os.fsdecode(
            path.lstrip(b"/")
        )

    @staticmethod
    def _beginning(path: Path) -> bytes:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(counters.LARGEST_FILE) or b""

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
        """Where a JVM does not catch the signal, that would end it."""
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


def _is_a_jar(descriptor: Path) -> bool:
    with suppress(OSError):
        return os.readlink(descriptor).removesuffix(" (deleted)").endswith((".jar", ".war"))
    return False
