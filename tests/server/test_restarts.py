"""Whenever it was killed, and whatever it was told, it starts cleanly or says why not."""

import re
import subprocess
import time

import pytest

from masthead.cli.config_file import read_config
from masthead.client import Client
from masthead.messages import InputError, Source, Status
from tests.support import MASTHEAD, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])


def test_after_kill_9_at_any_moment_it_starts_cleanly(tmp_path):
    listen = f"unix:{tmp_path}/socket"
    for delay_s in (0.0, 0.3, 0.8):  # from when it begins to listen, through the model's loading and the warm-up
        (tmp_path / "socket").unlink(missing_ok=True)
        with subprocess.Popen([*MASTHEAD, "serve", "--listen", listen, "--metrics", "none"]) as starting:
            eventually((tmp_path / "socket").exists)
            time.sleep(delay_s)
            starting.kill()
    for _ in range(2):
        with running_daemon(listen=listen) as daemon, Client(daemon.address) as client:
            feeder = client.feed(boat_rig(), Source.REPLAY)
            assert feeder.send(level_frame(0, BUOY)).scene.status is Status.OK
            feeder.post(level_frame(1, BUOY))
            daemon.process.kill()
        assert (tmp_path / "socket").exists()


def test_sigterm_during_the_warm_up_is_a_quiet_exit(tmp_path):
    command = [*MASTHEAD, "serve", "--listen", f"unix:{tmp_path}/socket", "--metrics", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as starting:
        eventually((tmp_path / "socket").exists)
        starting.terminate()
        assert (starting.stderr.read(), starting.wait()) == ("", 0)


def test_a_config_of_comments_alone_is_the_default_and_off_means_none(tmp_path):
    (path := tmp_path / "masthead.yaml").write_text("# listen: 127.0.0.1:1\n")
    assert read_config(path, {}) == read_config(None, {})
    path.write_text("metrics: off\nruntime: AUTO\nperception: {association: Kalman}\n")
    config = read_config(path, {})
    assert (config.metrics, config.runtime, config.perception.association) == (None, "auto", "kalman")


def test_the_environment_overrides_the_file_and_the_command_line_both(tmp_path, monkeypatch):
    (path := tmp_path / "masthead.yaml").write_text(
        "max_watchers: 5\nmax_planners: 2\nlisten: 127.0.0.1:1\nperception: {grid_size_m: 80}\n"
    )
    for name, value in {
        "CONFIG": path, "MAX_WATCHERS": 7, "LISTEN": "127.0.0.1:2", "PERCEPTION_GRID_RESOLUTION_M": 1, "MODEL": "None",
        "SERVICE_HOST": "10.0.0.1",
    }.items():  # fmt: skip
        monkeypatch.setenv(f"MASTHEAD_{name}", str(value))
    config = read_config(None, {"listen": "127.0.0.1:3"})
    assert (config.max_planners, config.max_watchers, config.listen, config.model) == (2, 7, ("127.0.0.1:3",), None)
    assert config.perception.grid_cells_a_side == 80


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("max_wachers: 5", {}, "max_wachers: unknown key; did you mean 'max_watchers'?"),
        ("listen: 50051", {}, "expected HOST:PORT"),
        ("perception: {grid_size_m: 5000}", {}, "2000 cells a side"),
        ("{}", {"MASTHEAD_LISEN": "x"}, "MASTHEAD_LISEN: the environment sets it, but there is no such setting; did"),
        ("{}", {"MASTHEAD_MAX_WATCHERS": "many"}, "MASTHEAD_MAX_WATCHERS: input should be a valid integer"),
        ("{}", {"MASTHEAD_LISTEN": "0.0.0.0:50051"}, "needs mutual TLS"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, monkeypatch, text, variables, message):
    (path := tmp_path / "masthead.yaml").write_text(text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=re.escape(message)):
        read_config(path, {})
