"""The list of living processes, which is read again only when it may have changed."""

import subprocess

from jitinject.capture import live_pids


def test_a_new_process_is_seen_at_the_next_call(monkeypatch):
    monkeypatch.setattr(live_pids, "OLDEST_LIST", 3600)
    pids = live_pids.LivePids()
    for _ in range(5):
        pids.now()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert process.pid in pids.now()


def test_without_new_pids_the_list_is_kept_until_it_is_old(monkeypatch):
    monkeypatch.setattr(live_pids, "_newest_pid", lambda: b"1")
    monkeypatch.setattr(live_pids.time, "monotonic", lambda: 0)
    pids = live_pids.LivePids()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        for _ in range(5):
            pids.now()
    assert process.pid in pids.now()
    monkeypatch.setattr(live_pids.time, "monotonic", lambda: 1)
    assert process.pid not in pids.now()
