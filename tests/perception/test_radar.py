import math

import numpy as np
import pytest

from masthead.messages import ContactScan, Frame, NavigationFix, RadarScan, SensorState
from tests.perception.offline import Perception
from tests.support import TICK_NS, boat_rig, level_frame, places, post, rig_of, scan_boxes

RADAR = {"kind": "radar", "position_m": [2, 0, 1]}


def echoes(rows, tick=0):
    """Rows of x, y, Doppler and power."""
    x, y, doppler, power = np.array(rows, np.float32).T
    return RadarScan("radar", tick * TICK_NS, np.column_stack([x, y, 0 * x]), doppler, power)


def clump(x, y, doppler=0.0, power=20.0):
    return [(x + dx, y + dy, doppler, power) for dx, dy in ((0, 0), (0.2, 0.1), (0.1, -0.1))]


def under_way(scan, speed_mps=0.0, turn_radps=0.0, radar=RADAR):
    fixes = [
        NavigationFix(
            "gnss", tick * TICK_NS, None, np.zeros(2), math.pi / 2 - turn_radps * tick / 10, np.array([speed_mps, 0])
        )
        for tick in (-1, 0)
    ]
    return Perception(rig_of(radar=radar, gnss={"kind": "navigation"})).step(Frame.of(0, [scan, *fixes]))


def test_heading_for_a_pier_leaves_it_no_speed():
    scene = under_way(echoes(clump(30, 0, -2) + clump(20, 20, -2 * math.cos(math.pi / 4))), speed_mps=2)
    np.testing.assert_allclose([detection.radial_speed_mps for detection in scene.detections], [0, 0], atol=0.02)


def test_the_lever_arm_in_a_turn_leaves_a_pier_no_speed():
    """Turning to port at 0.3 rad/s, a radar 2 m ahead of the pivot moves to port at 0.6 m/s."""
    (detection,) = under_way(echoes(clump(0, 30, -0.6)), turn_radps=0.3).detections
    assert detection.radial_speed_mps == pytest.approx(0, abs=0.02)


def test_a_radar_with_the_other_sign():
    (detection,) = under_way(echoes(clump(30, 0, 5)), speed_mps=2, radar={**RADAR, "invert_doppler": True}).detections
    assert detection.radial_speed_mps == pytest.approx(-3, abs=0.02)


def test_neighbours_with_another_doppler_are_another_object():
    assert len(under_way(echoes(clump(30, 0, 0) + clump(30.5, 0, 3))).detections) == 2


def test_a_lone_weak_echo_is_clutter_until_it_comes_again():
    perception, rows = Perception(rig_of(radar=RADAR)), [*clump(60, 0), (10, 5, 0, 4), (150, 5, 0, 4)]
    first, second = (perception.step(Frame.of(tick * TICK_NS, [echoes(rows, tick)])) for tick in (0, 1))
    assert (len(first.detections), first.sensors[0].clutter_count) == (2, 1)
    assert (len(second.detections), second.sensors[0].clutter_count) == (3, 0)


@pytest.mark.parametrize("lidar_sees_it", [False, True])
def test_a_doubled_echo_is_doubted_unless_another_sensor_sees_it(lidar_sees_it):
    scan = echoes(clump(20, 0, -1.5, 25) + clump(40, 0, -3, 12))
    perception = Perception(boat_rig(radar={**RADAR, "position_m": [0, 0, 1]}))
    boxes = [post(20.2, 0, top_m=0.6), *[post(40.4, 0, 1, 3)] * lidar_sees_it]
    perception.step(level_frame(-1, None))
    near, far = sorted(
        perception.step(level_frame(0, scan_boxes(boxes), scan)).detections, key=lambda d: d.position_m[0]
    )
    assert near.sensors == ("lidar", "radar")
    assert near.radial_speed_mps == pytest.approx(-1.5)
    assert far.existence > 0.8 if lidar_sees_it else far.existence < 0.1


def test_nan_in_a_radar_scan_costs_only_those_points():
    (detection,) = under_way(
        echoes([*clump(30, 0, 1), (np.nan, 0, 0, 20), (30, 0, np.nan, np.nan), (0, 0, 0, 9)])
    ).detections
    assert detection.radial_speed_mps == pytest.approx(1)


@pytest.mark.parametrize(("north_referenced", "place", "bearing_deg"), [(True, [30, 40], 10), (False, [-40, 30], 10)])
def test_contacts_from_north_or_from_the_bow(north_referenced, place, bearing_deg):
    rig = boat_rig(plots={"kind": "contacts", "north_referenced": north_referenced})
    contacts = ContactScan("plots", 0, np.array([[30, 40]], np.float32), np.radians([10]))
    ranged, bearing_only = Perception(rig).step(level_frame(0, None, contacts, heading_deg=0)).detections
    np.testing.assert_allclose(places([ranged]), [place], atol=1e-4)
    assert bearing_only.position_m is None
    assert math.degrees(bearing_only.bearing_rad) == pytest.approx(bearing_deg)


def test_contacts_from_north_are_not_drawn_from_the_bow():
    rig = boat_rig(plots={"kind": "contacts", "north_referenced": True})
    scene = Perception(rig).step(Frame.of(0, [ContactScan("plots", 0, np.array([[30, 40]], np.float32))]))
    assert not scene.detections
    assert scene.sensors[-1].state is SensorState.INVALID
