"""The simulator against values worked out by hand, so that a sign error shared with the daemon cannot cancel."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from masthead.geometry import Lens
from masthead.sim import Body, Camera, Course, Gnss, Imu, Lidar, OwnBoat, Radar, Sea, Simulator, World, fleet, scenarios
from masthead.sim.camera import SKY, WATER
from masthead.sim.world import START_NS

NORTHWARDS = Course(100, 200, heading_deg=0)
WALL_TO_STARBOARD = Body(fleet.quay(10, 2, 3), Course(121, 200, heading_deg=0))  # its face is 20 m east
WALL_AHEAD = Body(fleet.quay(4, 2, 3), Course(104, 221, heading_deg=90))  # 20 m north, 2 to 6 m east


@dataclass(frozen=True)
class Heeled(OwnBoat):
    """Heading east, with the port side raised by 10 degrees."""

    def poses_at(self, sea, times_s):
        cos, sin = math.cos(math.radians(10)), math.sin(math.radians(10))
        return np.tile([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], (len(times_s), 1, 1)), np.zeros((len(times_s), 3))


def sample(instrument, world, time_s=0.0):
    return instrument.sample(world, START_NS + round(time_s * 1e9), np.random.default_rng(0))


def test_a_turn_to_starboard():
    places_m, yaws_rad = Course(0, 0, 0, math.pi, legs=((10, 9),)).at(
        np.array([10.0, 11.0])
    )  # a quarter of a 20 m circle
    np.testing.assert_allclose([*places_m.ravel(), *yaws_rad], [20, 20, 20 + math.pi, 20, 0, 0], atol=1e-9)


def test_the_lidar_sees_starboard_along_minus_y_and_the_mirror_image_beneath():
    scan = sample(Lidar(), World((WALL_TO_STARBOARD,), OwnBoat(NORTHWARDS)))
    direct, mirrored = scan.xyz_m[scan.sources == 0], scan.xyz_m[scan.sources < 0]
    np.testing.assert_allclose([direct.min(axis=0), direct.max(axis=0)], [[-5, -20, -2], [5, -20, 1]], atol=0.2)
    np.testing.assert_allclose([mirrored.min(axis=0), mirrored.max(axis=0)], [[-5, -20, -5], [5, -20, -2]], atol=0.25)
    assert scan.time_offset_s[scan.sources == 0].mean() == pytest.approx(0.075, abs=0.001)  # clockwise from astern


def test_a_moving_boat_skews_its_scan():
    scan = sample(
        Lidar(), World((Body(fleet.quay(40, 2, 3), Course(100, 221)),), OwnBoat(Course(100, 200, 0, speed_mps=10)))
    )
    np.testing.assert_allclose(
        scan.xyz_m[scan.sources == 0, 0], 20 - 10 * scan.time_offset_s[scan.sources == 0], atol=0.1
    )


def test_heeling_to_starboard_tips_the_water_and_gravity():
    world = World(own=Heeled(), sea=Sea(return_share=1.0))
    _, y, z = sample(Lidar(), world).xyz_m.T
    assert np.polyfit(y, z, 1) == pytest.approx([-math.tan(math.radians(10)), -2], abs=0.01)
    np.testing.assert_allclose(sample(Imu(), world).acceleration_mps2, [0, 1.703, 9.661], atol=0.1)


def test_the_gyro_and_the_compass_in_a_turn_to_starboard():
    world = World(own=OwnBoat(Course(0, 0, heading_deg=30, legs=((10, 6),))))
    assert sample(Imu(), world, 5).angular_velocity_radps[2] == pytest.approx(-math.radians(6), abs=0.01)
    fix = sample(Gnss(position_m=(-2, 0, 1)), world, 5)
    np.testing.assert_allclose(
        [math.degrees(fix.heading_rad), *fix.local_m], [60, -math.sqrt(3), -1], rtol=0.01, atol=0.06
    )


def test_doppler_is_negative_when_closing_and_quantized():
    meeting = Body(fleet.ship(30), Course(100, 275, heading_deg=180, speed_mps=3))
    scan = sample(Radar(), World((meeting,), OwnBoat(Course(100, 200, 0, speed_mps=2))))
    assert np.median(scan.doppler_mps) == pytest.approx(-5, abs=0.27)
    np.testing.assert_allclose(scan.doppler_mps / 0.27, np.round(scan.doppler_mps / 0.27), atol=1e-4)
    assert 58 < np.median(scan.xyz_m[:, 0]) < 80


def test_the_camera_sees_starboard_to_the_right_and_the_sky_above():
    camera = Camera(position_m=(0, 0, 1), lens=Lens(400, 200, 200, 200, 199.5, 99.5))
    image = sample(camera, World((WALL_AHEAD,), OwnBoat(NORTHWARDS)))
    rows, columns = np.nonzero(image.sources == 0)
    assert (columns.max(), rows.min(), rows.max()) == (259, 80, 109)
    assert (image.sources[99, 0], image.sources[100, 0]) == (SKY, WATER)
    assert image.range_m[95, 240] == pytest.approx(20 * math.hypot(1, 40.5 / 200, 4.5 / 200), abs=0.01)


def test_it_is_seeded_and_one_sensor_s_noise_does_not_depend_on_the_others():
    def echoes(sensors, seed):
        return [
            scan.xyz_m.tolist()
            for f in Simulator(scenarios.harbour(), sensors, seed).frames(0.3)
            for scan in f.radar_scans
        ]

    assert echoes([Radar()], 1) == echoes([Imu(), Radar()], 1) != echoes([Radar()], 2)
