import os

import pytest

from masthead.client import Client
from tests.support import DATA, running_daemon, take_stage_failures

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests and the old releases that import it themselves


@pytest.fixture(scope="session")
def daemon():
    with running_daemon() as running:
        yield running


@pytest.fixture
def client(daemon):
    with Client(daemon.address, allow_replay=True) as connected:
        yield connected


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real sensor data is not in ../shared/data")
    return DATA


@pytest.fixture(autouse=True)
def no_stage_fails_unnoticed():
    """A daemon outlives a stage that throws or hangs, so a test would not see it otherwise."""
    yield
    assert not take_stage_failures()
