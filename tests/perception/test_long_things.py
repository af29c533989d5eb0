"""Vessels and shores that are too long to show their motion, or their lack of it, all at once."""

import numpy as np
import pytest

from masthead.evaluation import harbour
from masthead.evaluation.outlines import OpenWater, distance_m
from masthead.messages import RiskLevel
from masthead.perception.radar.parts import cut_bays
from masthead.sim import Body, Course, OwnBoat, Radar, World, fleet
from masthead.sim.harbours import placed
from tests.support import firm
from tests.world.voyages import EAST, last, lidar, steered, voyage

BARGE = fleet.crate(60, 9, 1.2)


def own(speed_mps):
    return OwnBoat(Course(0, 0, EAST, speed_mps), 1, 0.5)


@pytest.mark.parametrize(("model", "height_m"), [("VLP-16", 1.8), ("Mid-360", 0.6)])
@pytest.mark.parametrize(
    "vessel",
    [placed(fleet.ship(60), 30, -45, 90, 3), placed(BARGE, 25, -45, 90, 2), placed(BARGE, -18, 13, -4, 2)],
    ids=["a ship crosses", "a barge crosses", "a barge keeps pace"],
)
def test_all_of_a_long_vessel_has_its_velocity(model, height_m, vessel):
    world = World((vessel,), own(2))
    counts = harbour.score_passing(world, list(harbour.sail(world, lidar(model, height_m), 6))[40:])
    assert counts["right"] >= 16 and counts["right"] + counts["mixed"] == 20


@pytest.mark.parametrize("place_m", [(9, 15), (-2, 8.5)], ids=["ahead of it", "beside it"])
def test_a_buoy_close_to_a_passing_barge_is_not_part_of_it(place_m):
    bodies = placed(BARGE, -32, 15, 0, 2), placed(fleet.buoy(), *place_m)
    scene = last(voyage(bodies, own(0), [lidar("OS1-64", 1.8)], 4))
    barge, buoy = sorted(firm(scene), key=lambda track: -np.ptp(track.outline_m))
    assert barge.velocity_mps == pytest.approx((2, 0), abs=0.3) and not buoy.velocity_mps.any()
    assert buoy.position_m == pytest.approx(place_m, abs=0.6)


def test_a_radar_leaves_the_fairway_of_a_basin_open():
    walls = [placed(fleet.quay(60, 4, 2), 30, y_m) for y_m in (-14, 14)] + [placed(fleet.quay(32, 4, 2), 62, 0, 90)]
    water = OpenWater(World(tuple(walls)), 0)
    for _, scene in voyage(walls, own(1.2), [Radar()], 5):
        assert all(track.risk.level is not RiskLevel.ALARM for track in firm(scene))
        assert all(water.under_m2(track.outline_m) < 80 for track in firm(scene))
    assert distance_m(np.array([[x_m, 0] for x_m in range(50)]), [np.float32(t.outline_m) for t in firm(scene)]) > 6


@pytest.mark.parametrize("seed", range(5))
def test_a_radars_cluster_is_cut_only_where_it_bends_and_stands_still(seed):
    rng = np.random.default_rng(seed)
    wall = np.arange(0, 30, 0.7) + 0j
    corner = np.concatenate([wall, 1j * wall])
    places = np.concatenate([wall + 50j, corner, corner - 60]) * np.exp(1j * rng.uniform(0, 7))
    points_m = np.float32([places.real, places.imag, 0 * places.real]) + rng.normal(0, 0.1, (3, len(places)))
    before = np.repeat([0, 1, 2], [len(wall), len(corner), len(corner)]).astype(np.int32)
    labels = before.copy()
    whole_lengths_m = cut_bays(np.float32(points_m), labels, np.array([True, True, False]), 0.0)
    assert np.array_equal(labels[before != 1], before[before != 1])
    assert set(labels) == set(range(len(whole_lengths_m))) and len(whole_lengths_m) > 3
    assert np.array_equal(whole_lengths_m[labels] > 29, before == 1)


@pytest.mark.parametrize("gap_m", [1, 2])
def test_a_ship_does_not_take_the_quay_that_it_passes(gap_m):
    bodies = placed(fleet.ship(40), -25, 14, 0, 2), placed(fleet.quay(120, 4, 2), 0, 19.9 + gap_m)
    for _, scene in voyage(bodies, own(0), [lidar("VLP-16", 1.8)], 5):
        moving = [track for track in firm(scene) if track.velocity_mps.any()]
        assert all(np.ptp(track.outline_m[:, 0]) < 42 for track in moving)
    assert [track.velocity_mps[0] for track in moving] == pytest.approx([2], abs=0.3)


def test_a_ship_that_turns_has_its_new_course():
    ship = Body(fleet.ship(40), Course(-20, 15, EAST, 3, ((4, 0), (15, -3))))
    time_s, scene = list(voyage([ship], own(0), [lidar("Mid-360", 0.6)], 12))[-1]
    assert firm(scene)[0].velocity_mps == pytest.approx(ship.velocity_at(time_s)[:2], abs=0.5)


def test_a_quay_stays_at_rest_as_a_narrow_view_sweeps_over_it():
    quay, boat = placed(fleet.quay(80, 4, 2), 14, 0, 90), steered(0, (0, 0, 3), (0, 8, 13))
    for _, scene in voyage([quay], boat, [lidar("HAP", 1.2)], 12):
        assert not any(track.velocity_mps.any() for track in firm(scene))
