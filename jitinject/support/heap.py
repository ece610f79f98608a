"""Returns the C heap's free pages to the kernel."""

import ctypes
from contextlib import suppress


def give_back_free_memory() -> None:
    """Arrays of a few megabytes leave holes in the heap, which larger ones cannot use."""
    with suppress(AttributeError):  # only glibc has this
        ctypes.CDLL(None).malloc_trim(0)
