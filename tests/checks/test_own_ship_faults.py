"""A receiver that jumps, freezes or stops is named, and tears neither the map nor the tracks."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.messages import LatLon, SensorState
from masthead.sim import Body, Course, Gnss, OwnBoat, Radar, World, faults, fleet
from masthead.sim.motion import SteeredCourse
from masthead.sim.world import seconds
from tests.checks.passages import anchorage, sail
from tests.support import firm
from tests.world.voyages import lidar

BUOYS = tuple(Body(fleet.buoy(0.6), Course(x_m, y_m)) for x_m in range(-20, 200, 22) for y_m in (-12, 15))
FAST = World(BUOYS, OwnBoat(Course(speed_mps=5), roll_deg=2, pitch_deg=1))
SPARSE = lidar("OS1-32", 1.0)


def position_error_m(scene, world):
    true_m = world.own_pose_at(seconds(scene.stamp_ns)).translation_m[:2]
    return np.linalg.norm(scene.own_ship.position_m - true_m)


def assert_at_rest(scene, least_count=3):
    speeds_mps = [track.speed_over_ground_mps for track in firm(scene)]
    assert len(speeds_mps) >= least_count and np.median(speeds_mps) < 0.2 and max(speeds_mps) < 0.8


@pytest.mark.parametrize("seed", range(2))
def test_the_position_jumps_to_and_fro(seed):
    passage = sail(anchorage(seed), faults.PositionJumps(start_s=1.5))
    assert passage.cells["false_clear"] == 0 and 1.5 < passage.first_s["gnss", "JUMP"] < 2
    assert passage.finding("gnss", "JUMP").text == "its position jumped by 2.5 m"


def test_jumps_leave_the_tracks_at_rest_with_their_ids():
    passage = sail(FAST, faults.PositionJumps(start_s=1.5))
    assert_at_rest(passage.last)
    near = {track.id for track in firm(passage.scenes[13]) if 0 < track.position_m[0] < 30}
    assert len(near) >= 3 and near <= {track.id for track in firm(passage.last)}


def test_one_wild_fix_is_dropped():
    passage = sail(FAST, faults.PositionJumps(start_s=1.5, stop_s=1.55, jump_m=(30, 0)), duration_s=3)
    assert max(position_error_m(scene, FAST) for scene in passage.scenes[3:]) < 0.3 and not passage.findings


def test_a_stored_first_fix_from_another_continent():
    home = LatLon(59.9, 10.7)
    passage = sail(FAST, faults.StoredFix(), gnss=Gnss(origin=home))
    origin = passage.last.own_ship.origin
    assert (origin.latitude_deg, origin.longitude_deg) == pytest.approx((59.9, 10.7), abs=1e-3)
    assert all(np.linalg.norm(track.position_m) < 150 for track in passage.last.tracks)
    assert passage.finding("gnss", "JUMP").text.endswith(" km") and passage.cells["false_clear"] == 0
    assert_at_rest(passage.last)


def test_a_receiver_repeats_one_fix_under_way():
    passage = sail(FAST, faults.FrozenFix(start_s=2, stop_s=8), duration_s=10)
    assert 2 < passage.first_s["gnss", "FROZEN"] < 4 and passage.cells["false_clear"] == 0
    assert max(position_error_m(scene, FAST) for scene in passage.scenes[3:]) < 0.5
    assert_at_rest(passage.scenes[75])
    assert passage.last.sensors[2].state is SensorState.OK


def test_with_nothing_in_sight_a_frozen_position_becomes_invalid():
    passage = sail(replace(FAST, bodies=()), faults.FrozenFix(start_s=2), duration_s=6, lidar=SPARSE)
    assert passage.last.sensors[2].state is SensorState.FROZEN
    assert not passage.last.own_ship.position_valid and passage.last.own_ship.velocity_mps is None


def test_a_receiver_that_freezes_at_the_berth_is_found_when_the_boat_leaves():
    course = SteeredCourse(Course())
    course.steer(0, 0, 2)
    course.steer(2, 0, 10)
    world = World(BUOYS, OwnBoat(course, 1, 0.5))
    passage = sail(world, faults.FrozenFix(start_s=1), duration_s=8)
    assert 2 < passage.first_s["gnss", "FROZEN"] < 5 and position_error_m(passage.last, world) < 1


def test_a_ship_that_passes_does_not_move_a_boat_whose_receiver_holds_still():
    world = World((Body(fleet.motorboat(14), Course(-10, 12, 90, 3)),), OwnBoat(roll_deg=1))
    passage = sail(world, faults.FrozenFix(start_s=0.5), duration_s=5)
    assert not passage.findings and position_error_m(passage.last, world) < 0.2


def test_the_position_is_carried_on_for_30_s_and_no_longer():
    world = replace(FAST, own=replace(FAST.own, course=Course(speed_mps=2)))
    passage = sail(world, faults.LostFix(start_s=2), duration_s=36, lidar=SPARSE)
    assert passage.scenes[310].own_ship.position_valid and position_error_m(passage.scenes[310], world) < 2
    assert ("gnss", "DEAD_RECKONING") in passage.findings and passage.cells["false_clear"] == 0
    assert not passage.last.own_ship.position_valid


@pytest.mark.parametrize(("length_m", "speed_mps"), [(8, 4), (8, 0.7), (30, 2)])
@pytest.mark.parametrize("model", ["VLP-16", "OS1-64"])
def test_a_vessel_that_passes_along_a_bare_wall_does_not_carry_the_position_off(model, length_m, speed_mps):
    bodies = Body(fleet.quay(300), Course(0, -20)), Body(fleet.motorboat(length_m), Course(-25, 14, 90, speed_mps))
    world = World(bodies, OwnBoat(roll_deg=1))
    passage = sail(world, faults.LostFix(start_s=2), lidar=lidar(model, 1.8), duration_s=8)
    assert max(position_error_m(scene, world) for scene in passage.scenes if scene.own_ship.position_valid) < 1


def test_the_underside_of_a_bridge_does_not_hold_the_position_back():
    quays = (Body(fleet.quay(130, 6, 1.5), Course(25, y_m)) for y_m in (-15, 15))
    world = World((*quays, Body(fleet.bridge(24, 1.6, 0.8, 8), Course(19, 0, 0))), OwnBoat(Course(0, 0, 90, 2), 1))
    passage = sail(world, faults.LostFix(start_s=2), lidar=lidar("OS1-32", 0.6), duration_s=7)
    assert max(position_error_m(scene, world) for scene in passage.scenes if scene.own_ship.position_valid) < 0.5


def braking_beside_a_crate():
    """The crate is in the blind ring, and nothing else in sight can give the motion. The boat brakes from 7 s."""
    course = SteeredCourse(Course())
    course.steer(3, 0, 7)
    course.steer(0, 0, 14)
    return World(
        (Body(fleet.quay(300), Course(0, -20)), Body(fleet.crate(1, 1, 0.6), Course(18, 2.5))), OwnBoat(course, 1)
    )


@pytest.mark.parametrize("stop_s", [9.2, 10.5])
def test_a_boat_that_brakes_with_no_fix_and_no_odometry_has_no_false_clear_and_gets_its_map_back(stop_s):
    world = braking_beside_a_crate()
    passage = sail(world, faults.LostFix(start_s=7, stop_s=stop_s), lidar=lidar("VLP-16", 1.8), duration_s=14)
    assert passage.cells["false_clear"] == 0
    assert passage.scenes[65].grid.is_free(*passage.scenes[65].own_ship.position_m)
    assert passage.scenes[85].own_ship.position_valid
    assert not passage.scenes[85].grid.is_free(*passage.scenes[85].own_ship.position_m)
    assert passage.last.grid.is_free(*passage.last.own_ship.position_m) and passage.last.grid.is_occupied(17.6, 2.2)


def test_doppler_carries_the_position_on():
    course = SteeredCourse(Course())
    course.steer(3, 0, 5)
    course.steer(1, 0, 12)
    world = World(BUOYS, OwnBoat(course, 1, 0.5))
    passage = sail(world, faults.LostFix(start_s=4), duration_s=10, lidar=None, more=[Radar()])
    assert passage.last.own_ship.position_valid and position_error_m(passage.last, world) < 2.5


def test_a_scattered_position_is_smoothed():
    passage = sail(FAST, faults.NoisyPosition(sigma_m=0.5), duration_s=6)
    assert not passage.finding("gnss", "JUMP").degrades and position_error_m(passage.last, FAST) < 0.5


def test_a_heading_that_freezes_in_a_turn_is_carried_on_by_the_gyro():
    world = anchorage(0, turn_degps=10)
    passage = sail(world, faults.FrozenHeading(start_s=1.5))
    true_rad = world.own_pose_at(seconds(passage.last.stamp_ns)).yaw_rad
    assert abs(np.angle(np.exp(1j * (passage.last.own_ship.world_from_body.yaw_rad - true_rad)))) < np.radians(1)
    assert passage.first_s["gnss", "FROZEN"] < 3.5 and passage.cells["false_clear"] == 0
