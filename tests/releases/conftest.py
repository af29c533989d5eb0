"""Each release's files, from git history, and the daemons of today that they are tried against."""

import io
import os
import subprocess
import zipfile

import pytest

from masthead.client import Client
from tests.support import ROOT, eventually, running_daemon

RELEASES = {
    "0.1": "6797f33b5da23ba042ff70c77c406c470a0e6e2f",
}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The folder of a release's whole source."""
    commit = RELEASES[request.param]
    look_up = ["git", "rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}"]
    # Git exits with 1 for a commit that it lacks. Any other trouble must fail the tests.
    if not (ROOT / ".git").exists() or subprocess.run(look_up, cwd=ROOT, capture_output=True).returncode == 1:
        pytest.skip(f"the git history lacks release {request.param}, commit {commit[:7]}; use a full clone")
    archive = subprocess.check_output(["git", "archive", "--format=zip", "-0", commit], cwd=ROOT)
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder


@pytest.fixture(params=["its-library", "todays-library"])
def library(request, release):
    """The source that a program imports Masthead from. A user may upgrade the daemon alone, or both."""
    return release if request.param == "its-library" else ROOT


@pytest.fixture(scope="session")
def patient_daemon():
    """Its scenes last a minute, so a busy machine does not make them expire."""
    with running_daemon("--model", "none", env={**os.environ, "MASTHEAD_SCENE_VALID_S": "60"}) as running:
        yield running


@pytest.fixture
def address(patient_daemon):
    """The address of a daemon whose last feeder has left."""
    with Client(patient_daemon.address) as client:
        eventually(lambda: not client.status().feeder_connected)
    return patient_daemon.address
