"""One navigation sensor's heading, held against the gyro."""

import math

from masthead.geometry import wrap_rad, yaw_from_heading
from masthead.messages import Finding, FindingKind
from masthead.perception.ownship.attitude import Attitude
from masthead.perception.ownship.receiver import DEAD_RECKONING_S, FIX_HOLD_S, NAMED_S
from masthead.perception.ownship.series import Series

_SMOOTHING_S = 0.5
_JUMP_RAD = math.radians(5)
_TURNING_RADPS = math.radians(0.5)  # faster than a gyro drifts


class Compass:
    def __init__(self) -> None:
        self._offsets: dict[Attitude, tuple[float, float]] = {}  # time, and true yaw minus the IMU's
        self._jump = (-math.inf, 0.0)  # time and size
        self.forget()

    def forget(self) -> None:
        self.yaw = Series(FIX_HOLD_S, rate_window_s=0.2)
        self._heading_rad, self._changed_s, self._is_frozen = math.nan, -math.inf, False

    def add(self, time_s: float, heading_rad: float) -> None:
        if heading_rad != self._heading_rad:
            self._heading_rad, self._changed_s, self._is_frozen = heading_rad, time_s, False
        last_rad = self.yaw.latest[0] if self.yaw else 0.0
        self.yaw.add(time_s, last_rad + wrap_rad(yaw_from_heading(heading_rad) - last_rad))

    def covers(self, time_s: float) -> bool:
        return self.yaw.covers(time_s) and not (self._is_frozen and time_s - self._changed_s > DEAD_RECKONING_S)

    def last_offset_rad(self, imu: Attitude, time_s: float) -> float | None:
        """The last offset, if the IMU has carried the heading on for no longer than it may."""
        last_s, last_rad = self._offsets.get(imu, (-math.inf, 0.0))
        return last_rad if time_s - last_s < DEAD_RECKONING_S + FIX_HOLD_S else None

    def offset_rad(self, imu: Attitude) -> float:
        """The smoothed offset from the IMU's yaw to the compass's.

        The IMU follows fast turns and the compass gives north, so only their difference is smoothed.
        """
        fix_s, true_yaw_rad = self.yaw.last_s, self.yaw.latest[0]
        imu_yaw_rad = imu.rpy.at(fix_s)[2]
        last_s, last_rad = self._offsets.get(imu, (-math.inf, 0.0))
        innovation_rad = wrap_rad(true_yaw_rad - imu_yaw_rad - last_rad)
        is_far = abs(innovation_rad) > _JUMP_RAD
        is_repeat = self._changed_s <= last_s and self._changed_s < fix_s
        if is_repeat and (self._is_frozen or abs(imu_yaw_rad - imu.rpy.at(fix_s - 1.0)[2]) > _TURNING_RADPS):
            self._is_frozen |= is_far
            return last_rad
        if is_far and 0 < fix_s - last_s < FIX_HOLD_S and imu.rpy.first_s < last_s:
            self._jump = fix_s, abs(innovation_rad)
        weight = 1.0 if is_far else 1 - math.exp(-max(fix_s - last_s, 0.0) / _SMOOTHING_S)
        self._offsets[imu] = fix_s, last_rad + weight * innovation_rad
        return last_rad + weight * innovation_rad

    def findings(self, time_s: float) -> list[Finding]:
        if self._is_frozen and self.yaw.covers(time_s) and (repeated_s := time_s - self._changed_s) > 1.2:
            return [Finding(FindingKind.FROZEN, f"it has repeated one heading for {repeated_s:.1f} s in a turn")]
        if time_s - self._jump[0] < NAMED_S:
            return [Finding(FindingKind.JUMP, f"its heading jumped by {math.degrees(self._jump[1]):.0f} degrees")]
        return []
