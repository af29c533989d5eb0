"""Calibration under way: errors are measured, corrected and given in the rig's form. Sound sensors are left alone."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.geometry import Lens
from masthead.messages import Status
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, World, faults, fleet
from tests.checks.passages import anchorage, sail
from tests.perception.oracle import watch
from tests.world.voyages import basin, lidar

HARBOUR = World((*basin(), *anchorage(0).bodies), OwnBoat(Course(speed_mps=0.5), roll_deg=3, pitch_deg=1.5))
LIDAR = lidar("OS1-32", 1.2)
CAMERA = Camera(lens=Lens.from_fov(80, 640, 360))
QUAYS = (Body(fleet.quay(20), Course(-12, 33, 90)), Body(fleet.quay(60), Course(28, 70, 90)))


@pytest.mark.parametrize(("roll_deg", "pitch_deg", "ahead_s"), [(3, 0, 0.3), (-1, 2, -0.1)])
def test_a_mounting_and_a_clock_are_recovered_together(roll_deg, pitch_deg, ahead_s):
    errors = faults.Knocked(roll_deg=roll_deg, pitch_deg=pitch_deg), faults.ImuClock(ahead_s=ahead_s)
    passage = sail(HARBOUR, *errors, lidar=LIDAR, duration_s=15)
    mounting, clock = passage.last.sensors[0].findings
    assert np.linalg.norm(np.subtract(mounting.rpy_deg, (roll_deg, pitch_deg, 0))) < 0.3
    assert clock.clock_offset_s == pytest.approx(ahead_s, abs=0.02)
    assert f"write rpy_deg: {list(mounting.rpy_deg)}" in mounting.text
    assert f"ms {'behind' if ahead_s > 0 else 'ahead of'} the IMU's" in clock.text


@pytest.mark.parametrize(("model", "roll_deg", "pitch_deg"), [("Mid-360", 2, -1), ("HAP", 0, 2.5), ("HAP", 1, -2)])
def test_scans_that_are_sparse_or_narrow_are_calibrated_together(model, roll_deg, pitch_deg):
    harbour = replace(HARBOUR, own=replace(HARBOUR.own, course=Course(speed_mps=1.0)))
    errors = faults.Knocked(roll_deg=roll_deg, pitch_deg=pitch_deg), faults.ImuClock(ahead_s=0.15)
    mounting, clock = sail(harbour, *errors, lidar=lidar(model, 1.2), duration_s=20).last.sensors[0].findings
    assert np.linalg.norm(np.subtract(mounting.rpy_deg, (roll_deg, pitch_deg, 0))) < 0.3
    assert clock.clock_offset_s == pytest.approx(0.15, abs=0.02)


def test_a_late_knock_is_not_outvoted_by_the_feet_from_before_it():
    world = anchorage(3, 3, 1.0, course=Course(0, 0, 0, 0.4, legs=((600, 6),)))
    moored = tuple(replace(body, course=replace(body.course, speed_mps=0)) for body in world.bodies)
    knock, sparse = faults.Knocked(start_s=60, roll_deg=2, pitch_deg=-1), lidar("Mid-360", 1.2)
    passage = sail(replace(world, bodies=moored), knock, lidar=sparse, duration_s=80)
    assert passage.cells["false_clear"] == 0 and passage.first_s["lidar", "MOUNTING"] > 60


def test_a_lidar_that_faces_aft_gets_its_own_angles():
    turned = replace(LIDAR, rpy_deg=(0, 1, 180))
    passage = sail(HARBOUR, faults.Knocked(roll_deg=2), lidar=turned, duration_s=8)
    roll_deg, pitch_deg, yaw_deg = passage.finding("lidar", "MOUNTING").rpy_deg
    assert (roll_deg, pitch_deg, abs(yaw_deg)) == pytest.approx((2, 1, 180), abs=0.3)


def test_a_wrong_height_is_recovered():
    passage = sail(HARBOUR, faults.Knocked(up_m=0.6), lidar=lidar("OS1-64", 1.2), duration_s=18)
    assert passage.finding("lidar", "MOUNTING").position_m == pytest.approx((0, 0, 1.8), abs=0.15)


def test_with_nothing_to_measure_against_nothing_changes():
    assert not sail(replace(HARBOUR, bodies=()), faults.Knocked(roll_deg=2), lidar=LIDAR).findings


def seen_by_camera(bodies, down_deg):
    """The camera looks `down_deg` further down than the rig says."""
    world = World(bodies, OwnBoat(Course(0, 0, 0), roll_deg=2, pitch_deg=1))
    sensors = [replace(CAMERA, rpy_deg=(0, down_deg, 0)), Radar(), Imu(), Gnss()]
    return watch(world, sensors, 2.5, rig_changes={"camera": {"rpy_deg": (0, 0, 0)}})[0][-1]


@pytest.mark.parametrize(("bodies", "down_deg"), [(QUAYS, 2), (QUAYS, -2), ((), 2)], ids=["down", "up", "horizon"])
def test_a_camera_s_pitch_is_recovered(bodies, down_deg):
    scene = seen_by_camera(bodies, down_deg)
    (finding,) = scene.sensors[0].findings
    assert finding.rpy_deg == pytest.approx((0, down_deg, 0), abs=0.3) and scene.status is Status.DEGRADED
    assert not bodies or (scene.grid.is_free(-5, 18) and not scene.grid.is_free(-5, 32))


@pytest.mark.parametrize(("bodies", "down_deg"), [(QUAYS, 0), ((), 0), ((), -2)], ids=["quays", "sea", "maybe a shore"])
def test_a_camera_is_left_alone_unless_it_is_shown_to_be_wrong(bodies, down_deg):
    assert seen_by_camera(bodies, down_deg).sensors[0].findings == ()
