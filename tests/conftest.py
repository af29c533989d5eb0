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


@pytest.fixture(autouse=True)
def no_stage_fails_unnoticed(caplog):
    """The pipeline outlives a stage that throws, so a test would not see it otherwise."""
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "masthead.perception.stages"]
