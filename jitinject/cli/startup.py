"""Tunes a process that is ours alone. The library leaves such choices to its caller."""

import os
from contextlib import suppress
from importlib import import_module

THREADS = "OPENBLAS_NUM_THREADS"
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
MOST_WORKERS = 3


def workers() -> int:
    """Returns the number of workers: one for each further core that we may use."""
    return min(len(os.sched_getaffinity(0)) - 1, MOST_WORKERS)


def load_numpy() -> None:
    # We do no linear algebra. The variable is taken back, or a recorded command would inherit it.
    ours = THREADS not in os.environ
    os.environ.setdefault(THREADS, "1")
    import_module("numpy")
    if ours:
        del os.environ[THREADS]
    # glibc would hand each window's arrays back to the kernel, and fault them in again.
    with suppress(AttributeError):
        mallopt = import_module("ctypes").CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 8 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
