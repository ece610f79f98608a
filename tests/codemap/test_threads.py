"""A process may outlive its main thread."""

from tests.harness.builders.story import ARENA, PID
from tests.harness.judges import hotspot_names

FIRST, SECOND, LATE = PID + 100, PID + 101, PID + 102


def test_code_is_named_after_the_main_thread_has_exited(bench, story, perf, pack):
    def run(name, *tids):
        story.load(name, ARENA)
        for tid in tids:
            story.sample(ARENA, name, tid=tid)

    for tid in (FIRST, SECOND):
        story.recording.fork(story.tick(), PID, PID, tid)
    run("all", PID, FIRST, SECOND)
    story.recording.exit(story.tick(), PID)
    run("both", FIRST, SECOND)
    story.recording.exit(story.tick(), PID, SECOND)
    run("one", FIRST)
    story.recording.fork(story.tick(), PID, PID, LATE)
    run("with a late one", FIRST, LATE)
    story.recording.exit(story.tick(), PID, FIRST)
    run("only the late one", LATE)
    assert bench.names(story, perf, pack=pack) == story.expected
    assert hotspot_names(bench.output) == story.expected
