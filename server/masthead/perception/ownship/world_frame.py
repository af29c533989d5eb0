"""Keeps `world` from frame to frame, and says how to carry things across when it changes."""

import math

import numpy as np

from masthead.geometry import planar_rotation, wrap_rad
from masthead.messages import LatLon
from masthead.perception.ownship.motion import Motion, WorldChange

_JUMP_RAD, _MAX_TURN_RADPS = math.radians(5), math.radians(90)
_JUMP_M, _MAX_ACCELERATION_MPS2 = 2.0, 5.0


class WorldFrame:
    """It outlives a reset of the own-ship stage, so the origin and the zero of time stay."""

    def __init__(self, origin: LatLon | None) -> None:
        self.origin = origin
        self.last_motion: Motion | None = None

    def advance(self, motion: Motion) -> WorldChange | None:
        """Returns how this frame's world differs from the last one's, if it does."""
        last, self.last_motion, self.origin = self.last_motion, motion, motion.origin
        return _change(last, motion) if last else None


def _change(last: Motion, motion: Motion) -> WorldChange | None:
    """World turns with the bow while there is no heading. It jumps when heading or position comes, goes or leaps."""
    before, now, step_s = last.own_ship, motion.own_ship, motion.time_s - last.time_s
    was_mps, is_mps = (np.zeros(2) if own.velocity_mps is None else own.velocity_mps for own in (before, now))
    north_up = last.north_up and motion.north_up

    # What the IMU says the boat itself turned is not world's turn.
    turn_rad = wrap_rad(motion.pose_at(last.time_s).yaw_rad - before.world_from_body.yaw_rad)
    if north_up and last.time_s < motion.yaw_known_since_s:  # The boat itself may have turned during a gap.
        turn_rad = 0.0
    swing_rad = wrap_rad(now.world_from_body.yaw_rad - before.world_from_body.yaw_rad)
    if abs(swing_rad) > _JUMP_RAD + _MAX_TURN_RADPS * step_s and abs(turn_rad) < _JUMP_RAD:
        turn_rad = swing_rad
    if north_up and (abs(turn_rad) < _JUMP_RAD or not (before.heading_valid and now.heading_valid)):
        turn_rad = 0.0

    expected_m = before.position_m + was_mps * step_s
    surprise_m = math.dist(now.position_m, expected_m) if before.velocity_mps is not None else 0.0
    leapt = surprise_m > _JUMP_M + _MAX_ACCELERATION_MPS2 * step_s**2 / 2
    same_datum = last.datum == motion.datum
    if north_up and same_datum and not turn_rad and not leapt:
        return None
    rotation = planar_rotation(turn_rad)
    if same_datum:  # a leap makes nonsense of a velocity that comes from positions
        return WorldChange(rotation, now.position_m - rotation @ expected_m, was_mps - rotation @ was_mps)
    translation_m = now.position_m - is_mps * step_s - rotation @ before.position_m
    return WorldChange(rotation, translation_m, is_mps - rotation @ was_mps)
