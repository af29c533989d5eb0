"""Sound sensors give no finding."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from masthead.evaluation.faults import run_with_faults
from masthead.geometry import quaternion_from_rotation, rotation_from_quaternion, rotation_from_rpy, rpy_from_rotation
from masthead.messages import ImuSample, Source
from masthead.recordings import open_recording
from masthead.sim import Body, Course, Gnss, Imu, Lidar, OwnBoat, Sea, World, fleet, scenarios
from masthead.sim.solids import Solid
from masthead.sim.world import seconds
from tests.checks.passages import anchorage, sail
from tests.world.voyages import basin, lidar, steered

RECORDINGS = [
    "kitti-sequence", "kitti-object", "waterscenes-raw", "coastal-sequence", "ros1-bags/ti_mmwave_imu.bag",
    "ros2-mcap/ouster_os1_ros1profile.mcap", "ros2-mcap/rerun_sensor_msgs_ros2.mcap", "autoferry/scenario2",
]  # fmt: skip
UNDER_WAY = OwnBoat(Course(speed_mps=1.5), roll_deg=2, pitch_deg=1)


def along_x(*section_m):
    corners_m = np.array([(x_m, y_m, z_m) for x_m in (-100, 100) for y_m, z_m in section_m], float)
    return replace(fleet.quay(), solids=(Solid(corners_m, (0.4, 0.4, 0.3)),))


BEACH, BRANCHES = along_x((8, -0.24), (27, 2), (60, 2), (60, -0.24)), along_x((10, 0.7), (10, 6), (20, 6), (20, 0.7))
WORLDS = {
    "a boat passes": World((Body(fleet.motorboat(8), Course(-50, 15, 90, 5)),), OwnBoat(roll_deg=1)),
    "a thin bridge": World((Body(fleet.bridge(44, 2.4, 0.4, 2), Course(1, 0, 0)), *basin()), steered(-32, (3, 0, 8))),
    "a beach": World((Body(BEACH, Course(0, 0)),), UNDER_WAY),
    "branches": World((Body(BRANCHES, Course(0, 0)), Body(fleet.quay(160), Course(0, -22))), UNDER_WAY),
    "a crowded harbour": scenarios.harbour(),
}


@pytest.mark.parametrize("model", ["VLP-16", "OS1-64", "Mid-360"])
@pytest.mark.parametrize("name", WORLDS)
def test_simulated_sailing(name, model):
    assert not sail(WORLDS[name], lidar=lidar(model, 0.6), duration_s=8).findings


@pytest.mark.parametrize("model", ["VLP-16", "HAP"])
@pytest.mark.parametrize("name", ["a beach", "branches"])
def test_a_long_shore_is_not_taken_for_tilted_water(name, model):
    assert not sail(WORLDS[name], lidar=lidar(model, 1.8), duration_s=25).findings


@pytest.mark.parametrize("name", ["a beach", "branches"])
def test_a_shore_that_is_no_wall_costs_no_water(name):
    passage = sail(WORLDS[name])
    assert not passage.findings and passage.last.grid.is_free(15, 0, 2)
    assert not any(scene.grid.free[round((15 - scene.grid.origin_m[1]) / 0.5) :].any() for scene in passage.scenes[2:])


@pytest.mark.parametrize("model", ["VLP-16", "Mid-360"])
def test_a_roll_that_lifts_the_beams_off_the_ripples_is_no_blind_sector(model):
    world = World(basin(), OwnBoat(Course(speed_mps=1.5), roll_deg=12, pitch_deg=4), Sea(0.12, 0.8))
    assert not sail(world, lidar=lidar(model, 1.8), duration_s=6).findings


@pytest.mark.parametrize("seed", [600_047, 600_068, 600_158, 600_258])
def test_far_pontoons_are_not_free_in_a_roll_on_rippled_water(seed):
    run = run_with_faults(seed, [])
    assert run.false_clear_cells == 0 < run.free_cells and not run.early_findings


@pytest.mark.parametrize("model", ["VLP-16", "OS1-32", "OS1-64"])
def test_far_ripples_occupy_nothing(model):
    scene = sail(World((), UNDER_WAY, Sea(0.15, 0.5)), lidar=lidar(model, 1.8), duration_s=5).last
    places_m = (np.argwhere(scene.grid.occupied)[:, ::-1] + 0.5) * scene.grid.resolution_m + scene.grid.origin_m
    assert scene.grid.free.any() and np.all(np.linalg.norm(places_m - scene.own_ship.position_m, axis=1) > 50)


@pytest.mark.parametrize("model", ["VLP-16", "OS1-32"])
@pytest.mark.parametrize("fading_s", [0.1, 0.5, 1.0])
def test_ripples_that_fade_all_round_are_no_blind_sector(fading_s, model):
    class Sheltered(Lidar):
        def sample(self, world, stamp_ns, rng):
            share = 0.5 * np.clip(1 - (seconds(stamp_ns) - 2) / fading_s, 0, 1)
            return super().sample(replace(world, sea=Sea(0.12, share)), stamp_ns, rng)

    world = World((Body(fleet.quay(200, 3, 1.5), Course(0, -28)),), UNDER_WAY)
    assert not sail(world, lidar=Sheltered.preset(model, position_m=(0, 0, 1.8), named=True), duration_s=5).findings


@pytest.mark.parametrize("seed", [600_110, 600_130])
def test_the_first_few_feet_prove_no_mounting(seed):
    assert not run_with_faults(seed, []).early_findings


class CoarseImu(Imu):
    def sample(self, world, stamp_ns, rng):
        rpy_rad = rpy_from_rotation(rotation_from_quaternion(super().sample(world, stamp_ns, rng).orientation_xyzw))
        stepped_rad = np.radians(np.degrees([*rpy_rad[:2], 0]).round(1))
        return ImuSample(self.name, stamp_ns, quaternion_from_rotation(rotation_from_rpy(*stepped_rad)))


def test_an_imu_with_coarse_steps_is_not_frozen():
    assert not sail(World((), OwnBoat(roll_deg=1)), imu=CoarseImu(), lidar=lidar("VLP-16", 1), duration_s=10).findings


class SlowReceiver(Gnss):
    def sample(self, world, stamp_ns, rng):
        return replace(super().sample(world, stamp_ns, rng), velocity_mps=None)


def test_a_slow_receiver_with_no_velocity_in_a_fast_turn():
    assert not sail(anchorage(0, speed_mps=5, turn_degps=30), gnss=SlowReceiver(rate_hz=1), duration_s=8).findings


@pytest.mark.parametrize("name", RECORDINGS)
def test_real_recordings(data, client, name):
    takes, found = open_recording(data / name).takes, Counter()
    rig = (first := next(takes)).rig
    with client.feed(rig, Source.REPLAY) as feeder:
        for take in (first, *takes):
            if take.rig != rig:
                feeder.set_rig(rig := take.rig)
            if scene := feeder.send(take.frame).scene:
                found.update(["scene", *(finding.text for health in scene.sensors for finding in health.findings)])
    assert set(found) == {"scene"}
