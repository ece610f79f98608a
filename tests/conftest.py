"""What all tests share. Property tests draw the same examples in every run."""

import functools
import os
import subprocess

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

import jitinject
from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from fixtures import workloads
from tests.harness.bench import Bench
from tests.harness.builders.jvm import Jvm
from tests.harness.builders.story import Story
from tests.harness.judges import HOTSPOTS, PERFS, lacking, need

settings.register_profile(
    "quick",
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")

# hypothesis also draws the constants of whatever source has been imported so far, and has no
# switch for that. Examples would change with every edit, and with the order of the tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(params=HOTSPOTS)
def hotspot(request):
    return request.param


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def story():
    """One JIT process has started."""
    story = Story()
    story.start()
    return story


@pytest.fixture(params=[False, True], ids=["per-method", "packed"])
def pack(request):
    return request.param


@pytest.fixture(params=PERFS)
def perf(request):
    return request.param


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The arguments for mapping a binary whose one function, `native`, takes 0x1000 bytes."""
    path = tmp_path_factory.mktemp("library") / "libnative.so"
    path.write_bytes(build([Function(b"native", 0x1000, bytes(0x1000))], Target(Machine.X86_64)))
    return {"name": str(path), "pgoff": TEXT_OFFSET}


@pytest.fixture
def jvm(tmp_path):
    need("gcc")
    return Jvm(tmp_path)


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name.startswith("test_live_"):
            item.add_marker("live")
