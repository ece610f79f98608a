"""With no option at all, the time in a runtime's libraries has its callers."""

import shlex
from unittest import mock

import numpy as np
import pytest

from fixtures.real_programs import ENVIRONMENT, library_work
from fixtures.workloads import program
from jitinject.samples.unwinding.sampled_code import SampledCode
from jitinject.support.arrays import NEVER
from tests.harness.judges import perf_samples
from tests.harness.profiles import read
from tests.harness.recording import record

OUTERMOST_METHOD = {
    "jvm": "Work.main",
    "node": "work.js",
    "dotnet": "Work::Main",
    "cpython": "py::<module>",
}


@pytest.mark.parametrize("runtime", OUTERMOST_METHOD)
def test_the_output_has_plain_chains_that_are_whole(can_record, tmp_path, runtime):
    command = library_work(runtime, tmp_path, 0.2)
    report = record(tmp_path, "--no-cache", "--", *command, env=ENVIRONMENT)
    assert not report["copied_stacks"] and not report["method_view"]
    options = ["--max-stack", "8000"]
    stacks = [
        one.frames for one in perf_samples(tmp_path / "perf.jit.data", stacks=True, options=options)
    ]
    unfinished = [frames for frames in stacks if frames[-1].name.startswith("[stack ")]
    assert len(unfinished) < 0.03 * len(stacks)
    own = [frames for frames in stacks if any(OUTERMOST_METHOD[runtime] in f.name for f in frames)]
    assert len(own) > 0.4 * len(stacks)


def test_processes_that_are_walked_together_have_each_their_own_code(
    can_record, tmp_path, monkeypatch
):
    """The table of all processes must say what each address space says when it is asked."""
    commands = [program(one, tmp_path, "0.1") for one in ("jvm", "node", "jvm", "cpython")]
    record(tmp_path, "--", "sh", "-c", " && ".join(map(shlex.join, commands)))
    from_table = SampledCode.places
    together = []

    def checked(code, addresses, samples):
        found = from_table(code, addresses, samples)
        with mock.patch.object(code, "_since", np.full_like(code._since, NEVER)):
            assert np.array_equal(found, from_table(code, addresses, samples))
        together.append(len(set(code.processes[samples])))
        return found

    monkeypatch.setattr(SampledCode, "places", checked)
    names = {method.name for method in read(tmp_path / "perf.data").frames.methods}
    assert max(together) >= 4 and "Hot.main" in names
