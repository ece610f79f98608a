"""What `record --wall` asks of perf: samples of running time, and one for each wait.

A thread's wait begins with a context switch, whose sample has the stack, and perf's switch records
say when it ended. `jitinject.samples.waits` puts the two together.
"""

from collections.abc import Sequence

from jitinject.capture.options import Option
from jitinject.support.errors import JitinjectError

WAIT_EVENT = "context-switches"
OPTIONS = (
    Option("--event", f"{WAIT_EVENT}/period=1,name={WAIT_EVENT}/"),
    Option("--period"),
    Option("--switch-events"),
)
"""Besides the clock. `-F` and `-c` apply to that alone, whose periods are nanoseconds."""

_CONTRADICTIONS = {
    "--event": "it chooses the events itself",
    "--off-cpu": "both would count each wait",
    "--cpu": "a wait may end on another processor",
    "--all-user": "threads are switched in the kernel",
    "--all-kernel": "running time outside the kernel would be missing",
    "--kernel-callchains": "a wait would not show which method waited",
    "--no-samples": "waits are samples",
    "--no-period": "a wait's period is its duration",
    "--no-timestamp": "waits are measured by their times",
    "--no-switch-events": "they say when a wait ends",
    "--overwrite": "the beginnings of waits would be overwritten",
}


def contradiction(given: Sequence[Option]) -> str | None:
    """Says why the first of perf's options that does not go with `--wall` does not."""
    for option in given:
        if why := _CONTRADICTIONS.get(option.name):
            return f"--wall does not go with {option.name}: {why}. Leave out one of them."
    return None


def refusal(paranoia: int) -> JitinjectError:
    """Returns the error for a user who may not sample the kernel, and would get no waits."""
    return JitinjectError(
        "--wall samples context switches in the kernel, which "
        f"kernel.perf_event_paranoid={paranoia} forbids to this user. Run as root (in a container, "
        "with the capability PERFMON), or allow it: sudo sysctl kernel.perf_event_paranoid=1"
    )
