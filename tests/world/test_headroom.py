"""A camera sees the water under a bridge, so a radar must show that the boat fits there."""

from dataclasses import replace

import numpy as np

from masthead.messages import RadarScan
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, World, fleet
from masthead.sim.world import seconds
from tests.perception.oracle import watch
from tests.world.voyages import EAST, NORTH, free_cells_on, reason

SENSORS = [Camera(position_m=(0, 0, 1.4)), Radar(position_m=(0, 0, 0.9), rate_hz=10), Imu(), Gnss()]
FAR_QUAY = Body(fleet.quay(80), Course(70, 0, NORTH))


def scenes_before(*bodies, kept=lambda xyz_m: xyz_m):
    """`kept` chooses among the radar's returns."""

    def thinned(frame):
        return replace(
            frame, radar_scans=tuple(RadarScan(s.sensor, s.stamp_ns, kept(s.xyz_m)) for s in frame.radar_scans)
        )

    world = World((*bodies, FAR_QUAY), OwnBoat(Course(heading_deg=EAST)))
    return watch(world, SENSORS, 5, change_frame=thinned, air_draught_m=3)[0]


def low_bridge(x_m):
    return Body(fleet.bridge(30, 2.6, deck_m=0.5, width_m=2), Course(x_m, 0, NORTH))


def is_any_free(scenes, x_m):
    return any(scene.grid.is_free(x_m, y_m) for scene in scenes for y_m in np.arange(-10, 10, 0.5))


def test_open_water_is_free_once_the_radar_has_watched_it():
    scenes = scenes_before()
    assert scenes[-1].grid.is_free(16, 0, 1) and not scenes[len(scenes) // 2].grid.free.any()


def test_no_water_is_free_between_a_radars_few_returns_from_a_low_bridge():
    scenes = scenes_before(low_bridge(14), kept=lambda xyz_m: xyz_m[::2])
    assert not is_any_free(scenes, 14) and is_any_free(scenes, 11)


def test_no_water_is_free_under_a_bridge_that_is_above_the_radars_beam():
    scenes = scenes_before(low_bridge(6), kept=lambda xyz_m: xyz_m[np.linalg.norm(xyz_m, axis=1) > 30])
    assert not is_any_free(scenes, 6) and reason(scenes[-1], 6, 0) == ("BLIND_RING", "camera")


def test_a_radars_outage_does_not_count_as_time_watched():
    def interrupted(frame):
        scans = [scan for scan in frame.radar_scans if not 0.25 < seconds(scan.stamp_ns) < 2.9]
        return replace(frame, radar_scans=tuple(RadarScan(s.sensor, s.stamp_ns, s.xyz_m[::2]) for s in scans))

    world = World((low_bridge(14), FAR_QUAY), OwnBoat(Course(heading_deg=EAST)))
    scenes = watch(world, SENSORS, 7, change_frame=interrupted, air_draught_m=3)[0]
    assert not any(scene.grid.free.any() for scene in scenes if seconds(scene.stamp_ns) < 5.8)
    assert not is_any_free(scenes, 14) and is_any_free(scenes, 11)


def test_time_above_the_radars_beam_does_not_count_when_backing_away_from_a_bridge():
    def within_beam(frame):
        scans = [(s, s.xyz_m[:, 2] < np.hypot(*s.xyz_m.T[:2]) * np.tan(np.radians(14))) for s in frame.radar_scans]
        return replace(frame, radar_scans=tuple(RadarScan(s.sensor, s.stamp_ns, s.xyz_m[seen]) for s, seen in scans))

    bridge = Body(fleet.bridge(30, 2.9, deck_m=0.5, width_m=2), Course(2, 0, NORTH))
    world = World((bridge, FAR_QUAY), OwnBoat(Course(heading_deg=EAST, speed_mps=-1)))
    scenes = watch(world, SENSORS, 7, change_frame=within_beam, air_draught_m=3)[0]
    assert not any(free_cells_on(bridge, scene, 0) for scene in scenes) and any(s.grid.free.any() for s in scenes)
