"""Sound sensors give no finding."""

from collections import Counter

import pytest

from masthead.messages import Source
from masthead.recordings import open_recording
from masthead.sim import Body, Course, OwnBoat, World, fleet, scenarios
from tests.checks.passages import sail
from tests.world.voyages import basin, lidar, steered

RECORDINGS = [
    "kitti-sequence", "kitti-object", "waterscenes-raw", "coastal-sequence", "ros1-bags/ti_mmwave_imu.bag",
    "ros2-mcap/ouster_os1_ros1profile.mcap", "ros2-mcap/rerun_sensor_msgs_ros2.mcap", "autoferry/scenario2",
]  # fmt: skip
WORLDS = {
    "a boat passes": World((Body(fleet.motorboat(8), Course(-50, 15, 90, 5)),), OwnBoat(roll_deg=1)),
    "a thin bridge": World((Body(fleet.bridge(44, 2.4, 0.4, 2), Course(1, 0, 0)), *basin()), steered(-32, (3, 0, 8))),
    "a crowded harbour": scenarios.harbour(),
}


@pytest.mark.parametrize("model", ["VLP-16", "OS1-64", "Mid-360"])
@pytest.mark.parametrize("name", WORLDS)
def test_simulated_sailing(name, model):
    assert not sail(WORLDS[name], lidar=lidar(model, 0.6), duration_s=8).findings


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
