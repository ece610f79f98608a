"""CPython, whose frames `record` reads from outside. Start at `reader.py`.

From 3.13 on a user can also have it write a dump, with a trampoline for each function. Its quirks
fall under general rules: a machine of 0 means the recording's, build ids cover names because all
trampolines have the same bytes, and records that a fork repeats are dropped.
"""

import re
from typing import TYPE_CHECKING

from jitinject.runtimes.machinery import Machinery, Reason, Work
from jitinject.runtimes.runtime import Launch, Runtime
from jitinject.support.report import Kind

if TYPE_CHECKING:
    from jitinject.runtimes.reading import Loaded, Notebook, Reader, Subject


def enable(launch: Launch) -> Launch:
    """Sets nothing."""
    if launch.is_read or not any(name.startswith("python") for name in launch.programs):
        return launch
    return launch.warning(
        Kind.NOT_SWITCHED_ON,
        "Python's frames are read only where stacks are copied, and pass through `record`",
        "Only its native code will have names. Leave out -g, or start it with: python -X perf_jit",
    )


def read(subject: "Subject", binary: "Loaded", notebook: "Notebook") -> "Reader | None":
    from jitinject.runtimes.cpython.reader import reader_for  # A rewrite needs none of it.

    return reader_for(subject, binary, notebook.frames)


MACHINERY = Machinery(
    code=re.compile(r":<frozen (importlib|runpy|site|zipimport|getpath)[\w.]*>$"),
    collector=Work(re.compile(r"gc_collect_main|_PyGC_Collect|_Py_RunGC")),
    library=re.compile(r"<frozen |/lib(64)?/python3\.\d+t?/(?!\w+-packages/)"),
    # Its queues wait on an ordinary lock, so that alone does not show that a thread has work.
    takes_lock=re.compile(r"take_gil|\[waiting for the GIL"),
    waits=(
        (Reason.SLEEP, r"^(time_sleep|pysleep)$"),
        (Reason.THREAD, r"^py::(\w+\.)?(wait|join|get):.*/(threading|queue)\.py$"),
        (Reason.LOCK, r"^(PyThread_acquire_lock|_PyMutex_Lock|lock_PyThread_acquire_lock)"),
    ),
    takes_work=re.compile(r"py::_worker:.*/concurrent/futures/thread\.py$"),
    less_garbage=(
        "Make fewer lists, dicts and instances that stay alive, call gc.freeze() once the "
        "program has loaded, or raise gc.set_threshold()."
    ),
)

RUNTIME = Runtime(
    name="CPython",
    switch="python -X perf_jit (3.13 and later)",
    traces=re.compile(rb"/(python3[.\d]*t?|libpython3[^/\n]*)\n"),
    names=re.compile(rb"^py::", re.M),
    enable=enable,
    reader=read,
    lacks_frame_pointers=True,
    machinery=MACHINERY,
)
