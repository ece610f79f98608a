"""Names the JIT code in perf recordings.

>>> import jitinject
>>> report = jitinject.inject("perf.data", "perf.jit.data")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitinject.commands.rewrite import inject
    from jitinject.support.errors import JitinjectError
    from jitinject.support.report import Notice, ProcessReport, Report
    from jitinject.support.store.files import Files

__version__ = "0.5.0"
__all__ = ["Files", "JitinjectError", "Notice", "ProcessReport", "Report", "inject"]

_HOMES = {
    "Files": "support.store.files",
    "JitinjectError": "support.errors",
    "Notice": "support.report",
    "ProcessReport": "support.report",
    "Report": "support.report",
    "inject": "commands.rewrite",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `--help` does not wait for numpy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'jitinject' has no attribute {name!r}")
    return getattr(import_module(f"jitinject.{_HOMES[name]}"), name)
