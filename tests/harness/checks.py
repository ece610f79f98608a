"""What the tests on real recordings ask again and again."""

import functools
import re
import subprocess
import sys

from tests.harness.judges import UNKNOWN, perf_samples
from tests.harness.truth import Truth, is_builtin, loads_in, right_names, share_right

DWARF = ("-k", "mono", "--call-graph", "dwarf", "-F", "499")


def cli(*words, code=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "jitinject", *map(str, words)],
        capture_output=True,
        timeout=300,
        **options,
    )
    assert done.returncode == code, done.stderr.decode(errors="replace")
    return done


def truth_in(folder):
    """For recordings with one dump, or one family of processes that share their addresses."""
    return Truth([load for dump in folder.glob("jit-*.dump") for load in loads_in(dump)])


@functools.cache
def expected(recording, perf="perf"):
    """The samples of the input, and the right names of those in JIT code."""
    samples, truth = perf_samples(recording, perf), truth_in(recording.parent)
    return samples, right_names(samples, lambda pid: truth)


def assert_perf_names_all(recording, output, perf="perf"):
    """Every JIT sample is named right; the samples, and their other names, are the input's."""
    before, names = expected(recording, perf)
    after = perf_samples(output, perf)
    assert share_right(after, names) == 1
    assert len(after) == len(before)
    for old, new in zip(sorted(before), sorted(after), strict=True):
        assert (old[:3], old.frames[0].address) == (new[:3], new.frames[0].address)
        if (old.tid, old.time) not in names and old.name != UNKNOWN:
            is_in_second_copy = is_builtin(old) and new.name.startswith(("Builtin:", "BytecodeH"))
            assert new.name == old.name or is_in_second_copy


def is_spin(name):
    """The hot function of hot.js and Hot.java, and not one of the kernel's spin locks."""
    return bool(re.search(r"^JS:[~^+*]?spin |\bHot\.spin\b", name))


def names_in(samples):
    return {frame.name for sample in samples for frame in sample.frames}
