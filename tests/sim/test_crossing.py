"""Through a real daemon: a crossing vessel is tracked with every sensor, and with each one removed."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.client import Client, Synchronizer
from masthead.geometry import planar_rotation
from masthead.messages import Source, Status
from masthead.messages.codec import scene_to_json
from masthead.sim import Simulator, scenarios
from masthead.sim.world import seconds
from tests.support import firm, running_daemon

SIMULATOR = Simulator(scenarios.harbour(), seed=11)


@pytest.fixture(scope="module")
def samples():
    return list(SIMULATOR.samples(12))


def scenes_without(client, samples, *dead):
    rig = SIMULATOR.rig
    frames = Synchronizer(rig).frames(sample for sample in samples if sample.sensor not in dead)
    with client.feed(rig, Source.SIMULATION) as feeder:
        replies = [feeder.send(frame) for frame in frames]
    assert not any(reply.faults or reply.dropped for reply in replies)
    return [reply.scene for reply in replies]


@pytest.mark.parametrize("dead", ["", "lidar", "radar", "camera", "imu", "gnss"])
def test_the_crossing_vessel_is_tracked(client, samples, dead):
    world, vessel = SIMULATOR.world, SIMULATOR.world.bodies[0]
    ids, errors_mps = set(), []
    for scene in scenes_without(client, samples, dead):
        time_s = seconds(scene.stamp_ns)
        if time_s < 2:
            continue
        place_m, velocity_mps = vessel.pose_at(world.sea, time_s).translation_m[:2], vessel.velocity_at(time_s)[:2]
        if dead == "gnss":
            own = world.own_pose_at(time_s)
            to_bow = planar_rotation(-own.yaw_rad)
            place_m, velocity_mps = to_bow @ (place_m - own.translation_m[:2]), to_bow @ (velocity_mps - [0, 2])
        (track,) = [track for track in firm(scene) if np.linalg.norm(track.position_m - place_m) < 4]  # half its length
        assert scene.status is (Status.DEGRADED if dead else Status.OK)
        ids.add(track.id)
        errors_mps.append(np.linalg.norm(track.velocity_mps - velocity_mps))
    assert len(ids) == 1
    assert np.median(errors_mps) < 0.75


def test_a_camera_alone_frees_no_water_and_without_a_model_is_blind(client, samples):
    scenes = scenes_without(client, samples[:300], "lidar", "radar")
    assert not any(scene.grid.free.any() for scene in scenes)
    assert scenes[-1].status is Status.DEGRADED and firm(scenes[-1])
    with running_daemon("--model", "none") as daemon, Client(daemon.address, allow_replay=True) as plain:
        for scene in scenes_without(plain, samples[:300], "lidar", "radar"):
            assert (scene.status, scene.tracks, scene.grid.free.any()) == (Status.BLIND, (), False)


def test_no_cell_on_an_obstacle_is_ever_free(client, samples):
    scenes = scenes_without(client, samples)
    for scene in scenes:
        for body in SIMULATOR.world.bodies:
            assert not scene.grid.is_free(
                *body.pose_at(SIMULATOR.world.sea, seconds(scene.stamp_ns) + 0.05).translation_m[:2]
            )
    assert np.median([scene.grid.free.sum() / 4 for scene in scenes]) > 2000  # square metres


def test_the_same_recording_gives_the_same_scenes(client, samples):
    volatile = {"sequence": 0, "epoch": 0, "age_s": 0.0, "stage_seconds": {}}
    first, second = (
        [scene_to_json(replace(scene, **volatile)) for scene in scenes_without(client, samples[:250])] for _ in range(2)
    )
    assert first == second
