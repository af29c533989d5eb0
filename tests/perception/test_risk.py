import cv2
import numpy as np
import pytest

from masthead.geometry import Pose
from masthead.messages import OwnShip, Risk, RiskLevel
from masthead.perception import PerceptionConfig
from masthead.perception.records import new_rows
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.tracking.risk import LevelMemory, OwnHull, RiskAssessor
from tests.support import boat_rig

SQUARE_M = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
HULL = OwnHull(np.array([[-2.0, 0], [2, 0]]), 1.0)


def own_ship(speed_mps):
    return OwnShip(Pose(), velocity_mps=np.array([speed_mps, 0.0]), position_valid=True, heading_valid=True)


def assess(risks, outline_m, velocity_mps, memories):
    outlines, velocities_mps = Polygons.of([outline_m @ (1, 1j)]), np.array([complex(*velocity_mps)])
    level, *numbers = (column.item() for column in risks.assess(outlines, velocities_mps, memories, np.ones(1, bool)))
    return Risk(RiskLevel(level), *numbers)


@pytest.mark.parametrize("seed", range(20))
def test_the_least_clearance_matches_sampling(seed):
    rng, risks = np.random.default_rng(seed), RiskAssessor(PerceptionConfig(), HULL)
    points_m = rng.normal(0, 4, (seed % 7 + 1, 2)) + rng.normal(0, 20, 2)
    outline_m, velocity_mps = cv2.convexHull(np.float32(points_m))[:, 0], rng.normal(0, 1, 2)
    risks.follow(own_ship(1.0), 0.0)
    risk = assess(risks, outline_m.astype(float), velocity_mps, new_rows(LevelMemory, 1))

    def clearance_m(time_s):
        keel_m = np.linspace(*HULL.keel_m, 21) + ((1, 0) - velocity_mps) * time_s
        return max(-max(cv2.pointPolygonTest(outline_m, point, True) for point in keel_m.tolist()) - 1, 0)

    assert risk.clearance_m == pytest.approx(min(map(clearance_m, np.linspace(0, 60, 601))), abs=0.1)
    assert clearance_m(risk.time_s) < risk.clearance_m + 0.15
    assert risk.time_s == 0 or clearance_m(max(risk.time_s - 0.2, 0)) > risk.clearance_m + 0.05


def levels(places_m, velocity_mps, own_speed_mps):
    risks, memory, found = RiskAssessor(PerceptionConfig(), HULL), new_rows(LevelMemory, 1), []
    for tick, place_m in enumerate(places_m):
        risks.follow(own_ship(own_speed_mps), tick / 10)
        found.append(assess(risks, SQUARE_M + place_m, velocity_mps, memory).level)
    return found


def test_a_level_does_not_flicker_at_its_edge_and_falls_after_3_s():
    rng = np.random.default_rng(0)
    places_m = [(60, 3.5)] * 10 + [(60, 4.1 + rng.normal(0, 0.4)) for _ in range(200)] + [(60, 30)] * 40
    found = levels(places_m, (-2, 0), 2)
    assert set(found[6:238]) == {RiskLevel.ALARM} and found[-1] is RiskLevel.NONE


def test_a_near_collision_alarms_at_once():
    assert levels([(15, 0)], (0, 0), 3) == [RiskLevel.ALARM]


@pytest.mark.parametrize(("velocity_mps", "level"), [((0, 0), RiskLevel.CAUTION), ((1, 0), RiskLevel.ALARM)])
def test_lying_beside_a_thing_is_an_alarm_only_if_that_is_under_way(velocity_mps, level):
    assert levels([(0, 2.5)] * 10, velocity_mps, 0)[-1] is level


def test_the_own_hull_holds_the_rigs_boxes():
    hull = OwnHull.of(boat_rig(hull=[{"min_m": [-3, -1.5, 0], "max_m": [4, 1.5, 1]}]))
    assert (hull.keel_m.tolist(), hull.radius_m) == ([[-3, 0], [4, 0]], 1.5)
