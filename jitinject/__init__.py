"""Names the JIT code in perf recordings.

>>> import jitinject
>>> report = jitinject.inject("perf.data", "perf.jit.data")  # doctest: +SKIP
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitinject.errors import JitinjectError
    from jitinject.inject import inject
    from jitinject.report import Notice, ProcessReport, Report
    from jitinject.store.files import Files

__version__ = "0.1.0"
__all__ = ["Files", "JitinjectError", "Notice", "ProcessReport", "Report", "inject"]

_HOMES = {
    "Files": "store.files",
    "JitinjectError": "errors",
    "Notice": "report",
    "ProcessReport": "report",
    "Report": "report",
    "inject": "inject",
}


class _Package(ModuleType):
    """Imports on first use, so that `--help` does not wait for numpy.

    A module-level `__getattr__` would not do: importing the module `inject` sets the attribute of
    that name, which has to stay the function.
    """

    def __getattr__(self, name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'jitinject' has no attribute {name!r}")
        return getattr(import_module(f"jitinject.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
