"""A large JavaScript program in every viewer: the TypeScript compiler, checking its own types."""

import pytest

from fixtures import workloads
from tests.harness.checks import assert_perf_names_all, expected, truth_in
from tests.harness.judges import HOTSPOTS, PERFS, hotspot_samples, perf_samples
from tests.harness.truth import share_right


@pytest.fixture(scope="module")
def recording(can_record, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tsc")
    command = workloads.switched_on("node", workloads.tsc(), folder)
    words = ["record", "-q", "-N", "-o", "perf.data", "-k", "mono", "-g", "-F", "999"]
    workloads.call("perf", *words, "--", *command, cwd=folder)
    return folder / "perf.data"


@pytest.mark.parametrize("pack", [False, True], ids=["per-method", "packed"])
def test_samples_and_their_callers_are_named(recording, rewritten, pack):
    output, _ = rewritten(recording, pack=pack)
    truth = truth_in(recording.parent)
    for perf in PERFS:
        assert_perf_names_all(recording, output, perf)
    for hotspot in HOTSPOTS:
        samples = hotspot_samples(output, hotspot)
        right = [
            frame.name == load.name
            for one in samples
            for frame in one.frames
            if "jitted-" in frame.file and (load := truth.at(frame.address, one.time))
        ]
        assert sum(right) >= 0.995 * len(right) > 10_000


def test_the_viewers_agree_on_the_method_view(recording, rewritten):
    output, _ = rewritten(recording, methods=True)
    in_jit = expected(recording)[1]
    names = {one[1:3]: one.name for one in perf_samples(output) if one[1:3] in in_jit}
    assert share_right(perf_samples(output, "perf-newest"), names) == 1
    for hotspot in HOTSPOTS:
        assert share_right(hotspot_samples(output, hotspot), names) == 1
