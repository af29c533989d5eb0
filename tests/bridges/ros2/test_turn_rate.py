"""The angular velocity in the bridge's odometry."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead.bridges.ros2.turn_rate import TurnRate
from masthead.geometry import Pose
from masthead.messages import OwnShip, Scene

RATES_RADPS = np.array([0.1, -0.05, 0.4])
HEELED = Rotation.from_euler("xyz", [20, 0, 175], degrees=True)


def scene_at(time_ms, epoch=1):
    rotation = HEELED * Rotation.from_rotvec(RATES_RADPS * time_ms / 1000)
    return Scene(stamp_ns=time_ms * 10**6, epoch=epoch, own_ship=OwnShip(Pose(rotation.as_matrix())))


def test_it_is_in_the_body_frame_at_any_pace_of_scenes():
    rate = TurnRate()
    assert [rate.update(scene_at(time_ms)) for time_ms in (0, 1, 1)] == [None] * 3
    for time_ms in (100, 101, 101, 133, 200, 300, 2800):
        assert rate.update(scene_at(time_ms)) == pytest.approx(RATES_RADPS)


def test_it_is_not_measured_across_a_new_world_a_step_back_or_a_lost_heading():
    rate = TurnRate()
    rate.update(scene_at(0))
    assert rate.update(scene_at(500, epoch=2)) is None and rate.update(scene_at(200, epoch=2)) is None
    assert rate.update(scene_at(300, epoch=2)) == pytest.approx(RATES_RADPS)
    rate.reset()
    assert rate.update(scene_at(400, epoch=2)) is None
