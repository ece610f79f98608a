"""Says what each wait was for, going by the functions on its stack."""

import re

import numpy as np

from jitinject.formats.perfdata.wait_marks import State
from jitinject.profile.roles import LENGTH_ASKED, any_of
from jitinject.runtimes import RUNTIMES
from jitinject.runtimes.machinery import Reason
from jitinject.samples.table import SampleTable
from jitinject.support.arrays import Array, Mask
from jitinject.support.arrays.tree import NO_NODE, Tree
from jitinject.symbols.frames import FrameTable

IN_WORDS = {
    Reason.UNKNOWN: "",
    Reason.CHILD: "a child process",
    Reason.INPUT: "input or output",
    Reason.DISK: "the disk",
    Reason.LOCK: "a lock",
    Reason.THREAD: "another thread",
    Reason.IDLE: "work, in an idle pool",
    Reason.SLEEP: "a sleep to end",
}

_LIBC = r"^(?:__GI_)?_*(?:libc_)?(?:%s)(?:64)?(?:@|$)"
OF_THE_SYSTEM = (
    (Reason.CHILD, r"^do_wait$|" + _LIBC % "wait4|waitpid|waitid"),
    (
        Reason.INPUT,
        r"^(do_epoll_wait|do_sys_poll|do_select|(anon_)?pipe_(read|write)|n_tty_read|eventfd_read"
        r"|sock_(recv|send)msg|sock_(read|write)_iter|__sys_(recvfrom|sendto|accept4|connect))\b|"
        + _LIBC
        % r"read|recv\w*|send\w*|accept4?|connect|p?poll|p?select|epoll_p?wait",
    ),
    (
        Reason.DISK,
        r"^(io_schedule\w*|jbd2_log_wait_commit|vfs_fsync\w*)$|" + _LIBC % "f(data)?sync",
    ),
    (Reason.LOCK, _LIBC % "pthread_mutex_lock|pthread_rwlock_(rd|wr)lock|lll_lock_wait|flock"),
    (Reason.SLEEP, r"^do_nanosleep$|" + _LIBC % "(clock_)?nanosleep"),
)
"""The kernel's functions, and the C library's for a stack without the kernel."""
_FUTEX = re.compile(r"futex|pthread_cond_|sem_\w*wait")
"""Any wait for another thread ends in one, so it counts only if nothing says more."""


def reasons_of(frames: FrameTable, tree: Tree, samples: SampleTable, source_nodes: Array) -> Array:
    """Returns the `Reason` of each sample."""
    machinery = [one.machinery for one in RUNTIMES]
    patterns = [*OF_THE_SYSTEM, *(wait for one in machinery for wait in one.waits)]
    patterns += [(Reason.LOCK, f"^(?:{one.takes_lock.pattern})") for one in machinery]
    names = [method.name[:LENGTH_ASKED] for method in frames.methods]

    def nodes_with(pattern: re.Pattern[str]) -> Mask:
        is_found = np.array([bool(pattern.search(name)) for name in names])
        return np.asarray(is_found[frames.rows["method"]][tree.labels])

    def on_stack(pattern: re.Pattern[str]) -> Mask:
        return np.asarray(tree.path_sums(nodes_with(pattern))[samples.node] > 0)

    reasons = np.where(on_stack(_FUTEX), Reason.THREAD, Reason.UNKNOWN).astype(np.uint8)
    for reason in list(Reason)[1:]:
        reasons[on_stack(any_of(re.compile(one) for own, one in patterns if own == reason))] = (
            reason
        )
    takes_work = nodes_with(any_of(one.takes_work for one in machinery))
    reasons[takes_work[source_nodes] & (source_nodes != NO_NODE)] = Reason.IDLE
    reasons[samples.state != State.BLOCKED] = Reason.UNKNOWN
    return reasons
