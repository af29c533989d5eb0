import os

import psutil
import pytest

from masthead.engines.tensor_rt import worker_process
from tests.engines.double import Gpu
from tests.support import ROOT


@pytest.fixture
def gpu(tmp_path_factory, monkeypatch, caplog):
    """The double, which every process that the test starts imports as TensorRT and PyCUDA."""
    double = Gpu(tmp_path_factory.mktemp("gpu"))
    double.install()
    monkeypatch.syspath_prepend(double.folder)
    monkeypatch.setenv("PYTHONPATH", f"{double.folder}:{ROOT}:{os.environ.get('PYTHONPATH', ROOT)}")
    monkeypatch.setattr(worker_process, "RUN_TIMEOUT_S", 60)  # The double computes on a CPU that may be busy.
    yield double
    assert not {child.pid for child in psutil.Process().children()} & set(double.pids()), "a worker was left behind"
    crashes = [record.message for record in caplog.get_records("call") if "Traceback" in record.message]
    assert not crashes, "a worker broke one of the double's rules"
