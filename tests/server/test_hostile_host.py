"""The daemon serves, and stops when told, whatever is wrong with its disk or its output."""

import os
import resource
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from masthead.cli.probe import is_serving
from masthead.client import Client
from masthead.jit import cache
from masthead.messages import Source, Status
from masthead.perception import kernels
from tests.support import MASTHEAD, ROOT, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])


def assert_serves(address):
    with Client(address) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        scene = feeder.send(level_frame(0, BUOY)).scene
    assert (scene.status, len(scene.detections), scene.grid.is_free(10, 5)) == (Status.OK, 1, True)


def no_room():
    """No file can grow, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_with_no_cache_folder_it_says_that_it_compiles_and_then_serves(tmp_path):
    """Root may write anywhere, so each cache folder's place is taken by a file."""
    roots = [tmp_path / name for name in ("proto", "server", "engines", "client")]
    for root in roots:
        shutil.copytree(ROOT / root.name, root, ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "server/masthead/jit/__pycache__").touch()
    settings = {"PYTHONPATH": os.pathsep.join(map(str, roots)), "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": blocked}
    with (
        (tmp_path / "log").open("w") as log,
        running_daemon("--model", "none", env=os.environ | settings, stderr=log) as daemon,
    ):
        assert_serves(daemon.address)
    lines = (tmp_path / "log").read_text().splitlines()
    assert len(set(lines)) > 1 and all(line.startswith("Compiling kernels") for line in lines)
    assert not list(tmp_path.rglob("*.nb[ic]"))


@pytest.fixture
def warm_cache(daemon, tmp_path):
    """A copy of the kernels that a daemon has compiled."""
    copy = tmp_path / "masthead/kernels"
    shutil.copytree(cache.cache_folder(kernels.number_sets.py_func).parents[1], copy)
    return copy


def test_on_a_full_disk_it_starts_from_the_kernels_that_it_has(warm_cache, tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with running_daemon(env=settings, stderr=subprocess.PIPE, preexec_fn=no_room) as daemon:
        assert_serves(daemon.address)
        daemon.process.terminate()
        assert daemon.process.stderr.read() == ""


@pytest.mark.parametrize("damage", ["cut short", "empty", "missing, with no room to write it"])
def test_a_cache_that_a_power_cut_or_a_full_disk_has_left_unusable_is_replaced(warm_cache, tmp_path, damage):
    """Only one module's kernels are damaged. The daemon deletes the copy, and then finds the checkout's own cache."""
    for path in filter(Path.is_file, (warm_cache / "masthead.perception.grid.marking").rglob("*render*")):
        path.write_bytes(path.read_bytes()[: 500 * (damage == "cut short")])
        if damage.startswith("missing"):
            path.unlink()
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with running_daemon("--model", "none", env=settings, stderr=subprocess.PIPE, preexec_fn=no_room) as daemon:
        assert_serves(daemon.address)
        daemon.process.terminate()
        assert daemon.process.stderr.read().count("so they are compiled again") == 1


def unread_pipe(stack):
    """It is full from the start."""
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    stack.callback(os.close, writing)
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    return writing


def closed_pipe(stack):
    reading, writing = os.pipe()
    os.close(reading)
    stack.callback(os.close, writing)
    return writing


def full_disk(stack):
    return stack.enter_context(Path("/dev/full").open("w"))


@pytest.mark.parametrize("output", [unread_pipe, closed_pipe, full_disk])
def test_output_that_cannot_be_written_stops_nothing(tmp_path, output):
    address = f"unix:{tmp_path}/socket"
    command = [*MASTHEAD, "serve", "--listen", address, "--metrics", "none", "--model", "none"]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stdout=(sink := output(stack)), stderr=sink))
        stack.callback(process.kill)
        eventually(lambda: is_serving(address), 600)
        with Client(address) as client, client.feed(boat_rig()) as feeder:
            ticks = [tick for step in range(600) for tick in (1000 * step, 1000 * step + 1)]
            epochs = {scene.epoch for tick in ticks if (scene := feeder.send(level_frame(tick, None)).scene)}
        assert len(epochs) == 600  # Each was logged.
        assert_serves(address)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
