"""A finding reaches the planner, Prometheus and the commands, through a real daemon."""

import json
from dataclasses import replace

import numpy as np
import pytest

from masthead.messages import FindingKind, Source, Status
from masthead.sim import Gnss, Imu, Simulator, faults
from tests.checks.passages import LIDAR, anchorage
from tests.recordings import writing
from tests.support import boat_rig, level_frame, masthead, post, scan_boxes, scrape

SENSORS = [replace(LIDAR, lines=32, columns=900), Imu(), Gnss()]


def test_a_finding_is_in_the_scene_and_in_the_metrics(daemon, client):
    simulator = Simulator(anchorage(0), SENSORS, faults=[faults.Fog(start_s=1)])
    with client.feed(simulator.rig, Source.SIMULATION) as feeder:
        *_, scene = (feeder.send(frame).scene for frame in simulator.frames(2))
        (finding,) = scene.sensors[0].findings
        assert (finding.kind, scene.status) == (FindingKind.SHORT_RANGE, Status.DEGRADED)
        assert finding.text == scene.sensors[0].detail
        assert scrape(daemon, "masthead_sensor_finding", sensor="lidar", finding="short_range") == 1
        assert scrape(daemon, "masthead_sensor_finding", sensor="lidar", finding="clock") == 0


def test_a_feeder_says_what_was_swept(client):
    xyz_m, port_rad = scan_boxes([post(30, 20, 2)]), np.array([[0, np.pi]], np.float32)
    with client.feed(boat_rig(), Source.SIMULATION) as feeder:
        scene = feeder.send(level_frame(0, xyz_m, swept_rad=port_rad)).scene
        assert scene.grid.is_free(0, 15) and scene.grid.value_at(0, -15) == 255
        assert scene.sensors[0].detail == "up to 50% of a turn does not arrive"
        (fault,) = feeder.send(level_frame(1, xyz_m, swept_rad=port_rad * np.nan)).faults
        assert "sweep" in fault.field


def test_inspect_and_replay_name_what_the_checks_find(daemon, tmp_path):
    simulator = Simulator(anchorage(0), SENSORS, faults=[faults.Knocked(roll_deg=2), faults.PositionJumps(start_s=3)])
    bag = writing.write_ros2(tmp_path / "bag", writing.simulated_records(SENSORS, list(simulator.samples(5))), "MCAP")
    inspected = masthead("inspect", bag, "--height", "1.8", "--out", tmp_path / "rig.yaml")
    replayed = masthead("replay", bag, "--rig", tmp_path / "rig.yaml", "--server", daemon.address)
    for result in (inspected, replayed):
        assert result.returncode == 0, result.stderr
        assert "its position jumped by 2.5 m (first at 3." in result.stdout
        assert json.loads(result.stdout.split("write rpy_deg: ")[1].split(" (")[0]) == pytest.approx([2, 0, 0], abs=0.3)
    skipped = masthead("inspect", bag, "--out", tmp_path / "other.yaml", "--check-seconds", "0")
    assert skipped.returncode == 0 and "checks" not in skipped.stdout


def test_evaluate_runs_with_faults(tmp_path):
    result = masthead(
        "evaluate", "--fault", "Frozen_IMU", "--runs", "1", "--seed", "0", "--out", tmp_path / "runs.json"
    )
    assert result.returncode == 0, result.stderr
    (run,) = json.loads((tmp_path / "runs.json").read_text())
    assert run["faults"] == ["frozen-imu"] and run["named_after_s"] < 1 and run["free_cells"] > 0
    assert "fog" in masthead("evaluate", "--fault", "fogg").stderr


def test_a_mission_with_a_fault_ends_in_no_collision(tmp_path):
    options = "--runs", "1", "--mission", "channel", "--rig", "OS1-32", "--fault", "blind-sector", "--model", "none"
    result = masthead("trial", *options, "--seed", "0", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    (run,) = json.loads((tmp_path / "runs.json").read_text())
    assert run["faults"] == ["blind-sector"] and "lidar: blind_sector" in run["findings"]
