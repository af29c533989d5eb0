import os

import psutil
import pytest

from masthead.engines.tensor_rt import worker_process
from tests.engines.double import Gpu
from tests.support import ROOT


@pytest.fixture
def gpu_type():
    return Gpu


@pytest.fixture
def gpu(gpu_type, tmp_path_factory, monkeypatch, caplog):
    """The double, which every process that the test starts imports as TensorRT and PyCUDA."""
    double = gpu_type(tmp_path_factory.mktemp("gpu"))
    double.install()
    monkeypatch.syspath_prepend(double.folder)
    monkeypatch.setenv("PYTHONPATH", f"{double.folder}:{ROOT}:{os.environ.get('PYTHONPATH', ROOT)}")
    monkeypatch.setattr(worker_process, "RUN_TIMEOUT_S", 60)  # The double computes on a CPU that may be busy.
    yield double
    assert not {child.pid for child in psutil.Process().children()} & set(double.pids()), "a worker was left behind"
    crashes = [record.message for record in caplog.get_records("call") if "Traceback" in record.message]
    assert not crashes, "a worker broke one of the double's rules"
