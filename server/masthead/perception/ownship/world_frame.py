"""Keeps `world` from frame to frame, and gives the transform between the two when it changes."""

import math

import numpy as np

from masthead.geometry import planar_rotation, wrap_rad
from masthead.messages import LatLon
from masthead.perception.ownship.motion import Motion, WorldChange
from masthead.perception.ownship.receiver import FIX_HOLD_S

_JUMP_RAD, _MAX_TURN_RADPS = math.radians(5), math.radians(90)
_JUMP_M, _MAX_ACCELERATION_MPS2 = 2.0, 5.0


class WorldFrame:
    """Holds the origin and the zero of time, so that they survive a reset of the own-ship stage."""

    def __init__(self, origin: LatLon | None) -> None:
        self.origin = origin
        self.last_motion: Motion | None = None
        self._after_gap, self._wait_until_s = False, -math.inf

    def note_gap(self) -> None:
        """Notes that motion samples were lost since the last frame."""
        self._after_gap = True

    def is_waiting(self, motion: Motion) -> bool:
        """Whether this frame cannot yet be related to the last one's world, so that it must not be advanced.

        The boat may have turned during a gap. Only a new heading and position can tell by how much.
        """
        if self._after_gap:
            self._wait_until_s, self._after_gap = motion.time_s + FIX_HOLD_S, False
        had, has = ((each.north_up, each.own_ship.position_valid) for each in (self.last_motion or motion, motion))
        if has >= had:
            self._wait_until_s = -math.inf
        return motion.time_s < self._wait_until_s

    def advance(self, motion: Motion) -> WorldChange | None:
        """Returns how this frame's world differs from the last one's, if it does."""
        last, self.last_motion, self.origin = self.last_motion, motion, motion.origin
        return _change(last, motion) if last else None


def _change(last: Motion, motion: Motion) -> WorldChange | None:
    """The change of world between two frames, or None.

    World turns with the bow while there is no heading. It jumps when the heading or the position appears, is lost or
    jumps.
    """
    before, now, step_s = last.own_ship, motion.own_ship, motion.time_s - last.time_s
    before_mps, now_mps = (np.zeros(2) if own.velocity_mps is None else own.velocity_mps for own in (before, now))
    north_up = last.north_up and motion.north_up

    # World's rotation excludes the boat's own turn, as the IMU measured it.
    turn_rad = wrap_rad(motion.pose_at(last.time_s).yaw_rad - before.world_from_body.yaw_rad)
    if north_up and last.time_s < motion.yaw_known_since_s:  # The boat itself may have turned during a gap.
        turn_rad = 0.0
    yaw_change_rad = wrap_rad(now.world_from_body.yaw_rad - before.world_from_body.yaw_rad)
    if abs(yaw_change_rad) > _JUMP_RAD + _MAX_TURN_RADPS * step_s and abs(turn_rad) < _JUMP_RAD:
        turn_rad = yaw_change_rad
    if north_up and (abs(turn_rad) < _JUMP_RAD or not (before.heading_valid and now.heading_valid)):
        turn_rad = 0.0

    expected_m = before.position_m + before_mps * step_s
    position_error_m = math.dist(now.position_m, expected_m) if before.velocity_mps is not None else 0.0
    jumped = position_error_m > _JUMP_M + _MAX_ACCELERATION_MPS2 * step_s**2 / 2
    jumped |= motion.jump_count != last.jump_count
    same_datum = last.datum == motion.datum
    if north_up and same_datum and not turn_rad and not jumped:
        return None
    rotation = planar_rotation(turn_rad)
    if same_datum:  # after a jump, a velocity that is derived from positions is wrong
        return WorldChange(rotation, now.position_m - rotation @ expected_m, before_mps - rotation @ before_mps)
    translation_m = now.position_m - now_mps * step_s - rotation @ before.position_m
    return WorldChange(rotation, translation_m, now_mps - rotation @ before_mps)
