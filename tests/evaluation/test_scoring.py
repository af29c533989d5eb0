import json

import numpy as np
import pytest
from PIL import Image

from masthead.evaluation.case import UNLABELLED, Case, both_stages
from masthead.evaluation.labelled import labelled_cases
from masthead.evaluation.matching import Outcome, match
from masthead.evaluation.outlines import OpenWater
from masthead.evaluation.scene_checks import count_cells
from masthead.evaluation.scores import by_range, score
from masthead.evaluation.simulated import simulated_case
from masthead.messages import Grid
from masthead.sim import Body, Course, World, fleet
from tests.support import boat_rig, level_frame, masthead, post, scan_boxes


def test_figures_worked_out_by_hand():
    """Ranked: true, false, true; and two are missed. AP is (1 + 2/3) / 4."""
    none = frozenset()
    outcomes = [
        Outcome(True, 5, none, 0.9, 3.0, whole=True),
        Outcome(False, 25, none, 0.8),
        Outcome(True, 25, none, 0.7, 4.0),
    ]
    outcomes += [Outcome(True, 90, none), Outcome(True, 90, none), Outcome(False, 5, none, 0.99, small=True)]
    expected = [4, 2 / 3, 0.5, 4 / 7, 5 / 12, 0.25, 12.5**0.5, 1, 0, None]
    assert list(vars(score(outcomes)).values()) == pytest.approx(expected)
    assert {name: band.recall for name, band in by_range(outcomes).items()} == {
        "0-20 m": 1, "20-40 m": 1, "40-60 m": None, "60-80 m": None, "80+ m": 0,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("cluster", "precision", "recall"),
    [
        (lambda y: np.digitize(y, [-3, 3]), 2 / 3, 1),  # right, but the third post is no object
        (lambda y: 0 * y, 0, 0),  # all merged
        (lambda y: np.where(y < -3, -1, np.digitize(y, [-3, 3]) - 1), 1 / 2, 1 / 2),  # one taken for clutter
    ],
)
def test_merged_missed_and_false_clusters_all_count(cluster, precision, recall):
    xyz_m = scan_boxes([post(15, -6), post(15, 0), post(15, 6)])
    sources = np.choose(np.digitize(xyz_m[:, 1], [-3, 3]), [0, 1, UNLABELLED])
    case = Case(boat_rig(), level_frame(0, xyz_m), sources, np.array([[15, -6], [15, 0]]), frozenset(), complete=True)
    found = score(match(case, cluster(case.prepared.returns.points_m[1]).astype(int)))
    assert (found.precision, found.recall) == pytest.approx((precision, recall))


def test_a_grid_that_calls_everything_free_is_caught():
    case = simulated_case(1)
    cells = count_cells(Grid(np.full(2, -100.0), 0.5, np.zeros((400, 400), np.uint8)), case.world, case.time_s)
    assert cells["free"] == 160_000 and cells["false_clear"] > 100


def test_evaluate_on_the_simulator(tmp_path):
    result = masthead("evaluate", "--frames", 40, "--out", tmp_path / "figures.json", "--plots", tmp_path / "plots.png")
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert {"0-20 m", "80+ m", "reflection", "underexposure", "overexposure", "adjacent objects"} < figures[
        "detection"
    ].keys()
    assert figures["detection"]["all"]["f1"] > 0.9 and figures["detection"]["all"]["small_apart_share"] > 0.95
    assert figures["cells"]["free"] > 100_000 and figures["cells"]["false_clear"] == 0
    assert figures["image"]["all"]["contour_iou"] > figures["image"]["all"]["box_iou"]
    assert Image.open(tmp_path / "plots.png").size == (1300, 800)


def test_swallowing_a_small_thing_is_an_error_and_cutting_a_shore_is_none():
    xyz_m = scan_boxes([(20, 22, -20, 20, 0, 2), post(16, 0)])
    sources, centers_m = (xyz_m[:, 0] < 18).astype(int), np.array([[np.nan, np.nan], [16, 0]])
    case = Case(boat_rig(), level_frame(0, xyz_m), sources, centers_m, frozenset(), complete=True, small=frozenset([1]))
    x_m, y_m, _ = case.prepared.returns.points_m
    cut = score(match(case, np.where(x_m < 18, 3, np.digitize(y_m, [-7, 7]))))
    swallowed = score(match(case, np.zeros(len(x_m), int)))
    assert (cut.f1, cut.small_apart_share) == (1, 1)
    assert (swallowed.precision, swallowed.recall, swallowed.small_apart_share) == (0.5, 0.5, 0)


def test_the_open_water_under_an_outline_leaves_out_the_solids():
    water = OpenWater(World((Body(fleet.quay(20, 4), Course(0, 0)),)), 0.0)
    assert water.under_m2(np.array([[-5.0, 0], [5, 0], [5, 7], [-5, 7]])) == pytest.approx(50, abs=1.5)


@pytest.mark.parametrize(
    ("name", "objects", "whole"), [("sustech-points", 21, 19), ("nuscenes-sample", 18, 8), ("kitti-object", 4, 2)]
)
def test_real_objects_come_out_whole(data, name, objects, whole):
    """As many as with DBSCAN at its best radius for each set, which benchmarks/clusterers.py finds."""
    outcomes = [outcome for case in labelled_cases(data / name) for outcome in match(case, both_stages(case))]
    assert sum(outcome.real for outcome in outcomes) == objects
    assert sum(outcome.whole for outcome in outcomes) >= whole


def test_evaluate_on_a_labelled_folder_and_on_one_with_no_labels(data):
    assert "2 real frames" in masthead("evaluate", data / "kitti-object").stdout
    assert "expected velodyne/ with label_2/" in masthead("evaluate", data / "kitti-sequence").stderr
