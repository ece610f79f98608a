"""Which files count as written by the recorded processes."""

import os
import time

from jitinject.capture.leftovers import Before, dumps_and_maps
from tests.harness.builders.story import CHILD, PID


def test_a_file_of_an_ended_process_is_new_once_another_with_its_pid_has_rewritten_it(tmp_path):
    pids = PID, CHILD, os.getpid()
    reused, untouched, living = (tmp_path / f"perf-{pid}.map" for pid in pids)
    for path in (reused, untouched, living):
        path.write_text("earlier")
        os.utime(path, (0, 0))
    before = Before.look([tmp_path], time.time_ns() - 10**9)
    for path in (reused, living):
        path.write_text("later")
    assert [one.path for one in dumps_and_maps(pids, [], before)] == [reused]
