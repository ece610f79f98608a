import pytest

from tests.built.bench import Bench
from tests.built.conftest import pack  # noqa: F401
from tests.judges import need
from tests.unwinding.stories import Jvm


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def jvm(tmp_path):
    need("gcc")
    return Jvm(tmp_path)
