"""Loads numpy without the threads of its linear algebra, which we never use."""

import os
from importlib import import_module

VARIABLE = "OPENBLAS_NUM_THREADS"


def load_numpy() -> None:
    """The variable is taken back at once, so that a recorded command does not inherit it."""
    ours = VARIABLE not in os.environ
    os.environ.setdefault(VARIABLE, "1")
    import_module("numpy")
    if ours:
        del os.environ[VARIABLE]
