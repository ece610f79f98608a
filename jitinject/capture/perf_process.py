"""A running `perf record`.

perf records for as long as its command runs. That command is a lifeline: a shell that tells us when
perf is ready, and exits when we close its input, or die.
"""

import os
import re
import resource
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from jitinject.capture.options import Option
from jitinject.capture.perf import NO_CONFIGURATION, Perf, gist
from jitinject.support.errors import JitinjectError

LIFELINE = ("/bin/sh", "-c", 'trap "" INT HUP; echo $PPID >&0; read line; exit 0')
FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGHUP)
"""perf must not heed these. The command may have more to do."""
_CHATTER = re.compile(r"^(\[ perf record:|Events (dis|en)abled|.*schedstat).*\n?", re.MULTILINE)


class SilentEnd(JitinjectError):
    """perf can give up without a word while it looks at a running process, whose threads come and
    go. Another try is worth while."""


class PerfProcess:
    def __init__(self, perf: Perf, options: Sequence[Option], output: int | None = None) -> None:
        """Returns once perf records. If it writes to our descriptor `output`, it can be hurried."""
        with ExitStack() as cleanup, ExitStack() as perfs_ends:
            self._log = cleanup.enter_context(tempfile.TemporaryFile())
            self._lifeline, its_input = _pair(cleanup, perfs_ends)
            self._control, its_control = _pair(cleanup, perfs_ends)
            if output is not None:
                options = [*options, *_hurrying(perf, options, its_control.fileno())]
            self._process = subprocess.Popen(
                [*perf.words(options), "--", *LIFELINE],
                env=os.environ | NO_CONFIGURATION,
                stdin=its_input.fileno(),
                stdout=self._log,
                stderr=self._log,
                pass_fds=[its_control.fileno(), *([] if output is None else [output])],
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, FROM_THE_TERMINAL),
            )
            perfs_ends.close()
            if not (ready := self._lifeline.recv(32)):
                self._process.wait()
                if said := self.said():
                    raise JitinjectError(f"perf wrote no recording, and says: {said}")
                raise SilentEnd(f"perf wrote no recording, and gives no reason: {self.failure()}")
            self.pid = int(ready)
            """Of perf itself, also behind a script."""
            self._cleanup = cleanup.pop_all()

    def hurry(self) -> None:
        """Makes perf pass on what it has. By itself it waits until a buffer is half full."""
        with suppress(OSError):
            self._control.send(b"ping\n", socket.MSG_DONTWAIT)

    def limit_output(self, size: int) -> None:
        with suppress(OSError):
            resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def send(self, number: int) -> None:
        self._process.send_signal(number)

    def stop(self) -> None:
        self._lifeline.close()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def failure(self) -> str | None:
        """Says why it has ended, unless that was as it should."""
        code = self._process.returncode
        if code in (0, -signal.SIGTERM):
            return None
        return self.said() or (signal.strsignal(-code) if code < 0 else f"exit code {code}")

    def said(self) -> str:
        self._log.seek(0)
        return gist(_CHATTER.sub("", self._log.read().decode(errors="replace")))

    def close(self) -> None:
        self._cleanup.close()
        self._process.wait()


def _pair(ours: ExitStack, theirs: ExitStack) -> tuple[socket.socket, socket.socket]:
    one, other = socket.socketpair()
    return ours.enter_context(one), theirs.enter_context(other)


def _hurrying(perf: Perf, options: Sequence[Option], control: int) -> list[Option]:
    """Before 5.12, perf has neither `--buildid-mmap` nor the command `ping`."""
    if "--buildid-mmap" in perf.grammar and all(one.name != "--control" for one in options):
        return [Option("--control", f"fd:{control}")]
    return [Option("--no-buffering")]
