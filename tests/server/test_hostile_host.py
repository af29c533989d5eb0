"""The daemon serves, and stops when told, whatever is wrong with its disk or its output."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from masthead.cli.probe import is_serving
from masthead.client import Client
from masthead.jit import cache
from masthead.messages import Source, Status
from tests.support import MASTHEAD, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])


def assert_serves(address):
    with Client(address) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        scene = feeder.send(level_frame(0, BUOY)).scene
    assert (scene.status, len(scene.detections), scene.grid.is_free(10, 5)) == (Status.OK, 1, True)


def no_room():
    """No file can grow, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_with_nowhere_to_write_it_says_that_it_compiles_and_then_serves(tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with running_daemon("--model", "none", env=settings, stderr=subprocess.PIPE, preexec_fn=no_room) as daemon:
        assert_serves(daemon.address)
        daemon.process.terminate()
        lines = daemon.process.stderr.read().splitlines()
    assert len(set(lines)) > 1 and all(line.startswith("Compiling kernels") for line in lines)
    assert not list(tmp_path.rglob("*.zip"))


@pytest.fixture
def cache_copy(daemon, tmp_path):
    """The zip file of one module, in a copy of the kernels that a daemon has compiled."""
    shutil.copytree(next(root for root in cache._roots() if root.is_dir()), tmp_path / "masthead/kernels")
    (path,) = (tmp_path / "masthead/kernels").glob("masthead.perception.world.rendering-*.zip")
    return path


def log_of_a_start(cache_parent, program=MASTHEAD):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(cache_parent)}
    with running_daemon("--model", "none", program=program, env=settings, stderr=subprocess.PIPE) as daemon:
        assert_serves(daemon.address)
        daemon.process.terminate()
        return daemon.process.stderr.read()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data[:4096] + bytes(4096) + data[8192:]],
    ids=["empty", "cut short", "a block of zeros"],
)
def test_kernels_that_a_power_cut_has_damaged_are_compiled_again(cache_copy, tmp_path, damage):
    cache_copy.write_bytes(damage(cache_copy.read_bytes()))
    assert log_of_a_start(tmp_path).count("are damaged") == 1
    assert zipfile.ZipFile(cache_copy).testzip() is None


@pytest.mark.parametrize("spoil", ['cat /dev/zero > "$0/filler" 2> /dev/null', 'mount -o remount,ro "$0"'])
def test_on_a_full_or_read_only_disk_it_uses_the_kernels_that_it_has_and_compiles_the_rest(cache_copy, tmp_path, spoil):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("it needs a mount namespace of its own")
    cache_copy.unlink()
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size=64m none "$0" && cp -r "$0/../masthead" "$0" && {spoil}; exec "$@"'
    log = log_of_a_start(disk, ["unshare", "-rm", "sh", "-c", script, disk, *MASTHEAD])
    assert all(line.startswith("Compiling kernels") for line in log.splitlines())


def test_the_inference_runtime_keeps_no_telemetry(tmp_path):
    settings = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    script = "import os, masthead.engines.onnx_runtime; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    settings |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=settings, text=True) == "1\n"
    assert not list(tmp_path.rglob("*onnxruntime*"))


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
    # A C library writes to the descriptor itself. This stands in for one that does so during the warm-up.
    script = """
import ctypes, gc, masthead.cli
gc.freeze = lambda: ctypes.PyDLL(None).write(2, b"from C", 6)
masthead.cli.main()
"""
    command = [sys.executable, "-c", script, "serve", "--listen", address, "--metrics", "none", "--model", "none"]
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
