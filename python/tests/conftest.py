import os

import pytest
from hypothesis import HealthCheck, settings

import truewarp

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TRUEWARP_TEST_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=["cpu", "virtual", "cuda"])
def device(request):
    try:
        truewarp.sum([1], device=request.param)
    except truewarp.DeviceError as error:
        if request.param != "cuda" or not str(error).startswith("no usable"):
            raise
        pytest.skip(str(error))
    return request.param
