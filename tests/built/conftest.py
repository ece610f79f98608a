import pytest

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from tests.builders.story import Story
from tests.built.bench import Bench
from tests.judges import PERFS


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
