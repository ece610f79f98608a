"""What all tests share. Property tests draw the same examples in every run."""

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

from tests.judges import HOTSPOTS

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
