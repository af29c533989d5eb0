"""Missions in closed loop, and the reasons layer, through a real daemon."""

import json

import numpy as np
import pytest
from PIL import Image

from masthead.client import Client
from masthead.evaluation.trial import judge
from masthead.evaluation.trial.plan import USUAL_HEIGHTS_M, USUAL_RIGS, USUAL_SPEEDS_MPS, Run, plan_runs
from masthead.messages import CellReason, Grid, Layer, Source
from masthead.sim import Course
from masthead.sim.faults import RANDOM_FAULTS
from masthead.sim.missions import MISSIONS
from masthead.sim.motion import SteeredCourse
from masthead.sim.planner import Order, Planner
from tests.support import boat_rig, level_frame, masthead, scan_boxes


@pytest.fixture
def patient_client(daemon):
    with Client(daemon.address, allow_replay=True, allow_expired=True) as client:
        yield client


@pytest.mark.parametrize("mission", MISSIONS)
def test_a_planner_that_enters_only_free_cells_completes_each_mission_from_a_1_8_m_mast(patient_client, mission):
    voyage = judge.sail(Run(mission, "VLP-16", 1.8, 5, seed=1), patient_client)
    assert voyage.ending is judge.Ending.COMPLETED and voyage.least_clearance_m > 0.3


@pytest.mark.parametrize(("rig", "seed"), [("OS1-64", 520_075), ("Mid-360", 530_057)])
def test_a_fix_that_is_lost_while_a_boat_crosses_ends_in_no_collision(patient_client, rig, seed):
    run = Run("crossing", rig, 1.8, 5, seed, tuple(RANDOM_FAULTS))
    assert "lost-fix" in run.faults and judge.sail(run, patient_client).least_clearance_m > 1


def test_the_judge_finds_a_collision_and_a_boat_that_is_stuck(patient_client, monkeypatch):
    for order, ending in [(Order(5), judge.Ending.COLLISION), (Order(0), judge.Ending.STUCK)]:
        monkeypatch.setattr(Planner, "steer", lambda *_, order=order: order)
        assert judge.sail(Run("low-bridge", "VLP-16", 0.6, 5, seed=1), patient_client).ending is ending


def test_trial_prints_a_table_and_draws_each_run(tmp_path):
    options = ["--mission", "Open water", "--rig", "velodyne vlp16", "--height", 0.6, "--speed", 5, "--seed", 0]
    result = masthead("trial", "--runs", 2, *options, "--out", tmp_path / "new/runs")
    rows = json.loads((tmp_path / "new/runs/runs.json").read_text())
    assert result.returncode == 0 and "Collisions" in result.stdout
    assert [(row["seed"], row["rig"], row["ending"]) for row in rows] == [(s, "VLP-16", "completed") for s in (0, 1)]
    assert [Image.open(path).width for path in (tmp_path / "new/runs").glob("*.png")] == [700, 700]


@pytest.mark.parametrize(("option", "hint"), [(["--mission", "marnia"], "'marina'"), (["--rig", "VLP-32"], "VLP-16")])
def test_trial_names_what_it_knows(option, hint, tmp_path):
    result = masthead("trial", *option, "--out", tmp_path)
    assert result.returncode and hint in result.stderr and "Traceback" not in result.stderr


def test_the_plan_reaches_every_combination_once():
    runs = plan_runs(list(MISSIONS), USUAL_RIGS, USUAL_HEIGHTS_M, USUAL_SPEEDS_MPS, 0)
    combinations = {(r.mission, r.rig, r.height_m, r.speed_mps) for r in (next(runs) for _ in range(8 * 11 * 2))}
    assert len(combinations) == 8 * 11 * 2


def test_a_steered_boat_stops_within_its_stopping_distance():
    course = SteeredCourse(Course())
    course.steer(5, 0, 10)
    course.steer(0, 0, 20)
    (start_m, stop_m), _ = course.at(np.array([10.0, 20.0]))
    assert stop_m[0] - start_m[0] == pytest.approx(course.handling.stopping_distance_m(5), abs=0.1)


def test_reasons_come_only_on_request_and_follow_the_worst_cell_when_merged(client):
    with client.feed(boat_rig(), Source.SIMULATION) as feeder:
        assert feeder.send(level_frame(0, scan_boxes([(15, 16, -5, 5, 0, 3)]))).scene.grid.reasons is None
        assert client.scene().grid.reasons is None and client.scene([Layer.GRID]).grid.reasons is None
        grid = client.scene([Layer.REASONS]).grid
        coarse = next(client.watch([Layer.REASONS], grid_resolution_m=2, compress=True)).grid
    places_m = [(10, 0), (15.1, 0), (2, 0), (25, 0), (0, 80), (500, 0)]
    reasons = [CellReason[name] for name in ("SEEN", "SEEN", "BLIND_RING", "HIDDEN", "OUT_OF_VIEW", "OUT_OF_VIEW")]
    for each in (grid, coarse):
        assert [each.reason_at(*place_m) for place_m in places_m] == list(
            zip(reasons, [0] * 4 + [None] * 2, strict=True)
        )
        assert each.is_occupied(15.1, 0)
    with pytest.raises(ValueError, match=r"Layer\.REASONS"):
        Grid(cells=grid.cells).reason_at(1, 1)
