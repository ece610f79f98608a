"""Tests on real recordings of real runtimes."""

import functools
import os
import subprocess

import pytest

import jitinject
from fixtures import workloads
from tests.judges import lacking, need


@pytest.fixture(scope="session")
def can_record(tmp_path_factory):
    trial = [need("perf"), "record", "-k", "mono", "-o", tmp_path_factory.mktemp("trial") / "data"]
    if subprocess.run([*trial, "-N", "true"], capture_output=True).returncode:
        lacking("recording with perf")


@pytest.fixture
def as_root(can_record):
    if os.geteuid():
        lacking("root")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except workloads.Missing as missing:
        return lacking(missing)


@pytest.fixture(scope="session")
def recorded(can_record, tmp_path_factory):
    """Records a workload, once for all tests that ask for it in the same way."""

    @functools.cache
    def once(runtime, arguments, how):
        return workloads.record(runtime, tmp_path_factory.mktemp(runtime), *arguments, **dict(how))

    def record(runtime, *arguments, **how):
        return once(runtime, arguments, frozenset((workloads.record.__kwdefaults__ | how).items()))

    return record


@pytest.fixture
def rewritten(tmp_path):
    def rewrite(recording, **options):
        output = tmp_path / ("packed.data" if options.get("pack") else "jit.data")
        return output, jitinject.inject(recording, output, **options)

    return rewrite
