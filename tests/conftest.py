import pytest

from masthead.client import Client
from tests.support import DATA, running_daemon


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
