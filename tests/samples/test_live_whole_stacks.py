"""With no option at all, the time in a runtime's libraries has its callers."""

import pytest

from fixtures.real_programs import ENVIRONMENT, library_work
from tests.harness.judges import perf_samples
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
    report = record(tmp_path, "--tidy", "--no-cache", "--", *command, env=ENVIRONMENT)
    assert not report["copied_stacks"] and not report["method_view"]
    options = ["--max-stack", "8000"]
    stacks = [
        one.frames for one in perf_samples(tmp_path / "perf.jit.data", stacks=True, options=options)
    ]
    unfinished = [frames for frames in stacks if frames[-1].name.startswith("[stack ")]
    assert len(unfinished) < 0.03 * len(stacks)
    own = [frames for frames in stacks if any(OUTERMOST_METHOD[runtime] in f.name for f in frames)]
    assert len(own) > 0.4 * len(stacks)
