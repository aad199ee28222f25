import signal

import httpx
import pytest
from hypothesis import settings

import faceparts
from support import serving

# A background job ignores Ctrl-C, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def detector():
    return faceparts.Detector()


@pytest.fixture(scope="session")
def server():
    with serving() as server:
        yield server


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client
