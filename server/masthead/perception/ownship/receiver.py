"""One navigation sensor's position, held against its own past and against odometry.

Positions are complex numbers here: east + north j.
"""

import math
import statistics
from collections import deque
from typing import NamedTuple

from masthead.messages import Finding, FindingKind, LatLon, Sensor
from masthead.perception.ownship.series import Series

FIX_HOLD_S = 2.5  # A 1 Hz receiver may miss one fix.
DEAD_RECKONING_S = 30.0  # The gyro gives the heading meanwhile, and a cheap one drifts by a degree in this time.
NAMED_S = 5.0
"""For how long a jump is reported."""
_LEAST_JUMP_M, _ACCELERATION_MPS2, _MAX_SPEED_MPS = 0.4, 3.0, 200.0
_RATE_WINDOW_S, _SAME_MOTION_S = 1.0, 3.0
UNDER_WAY_MPS, _LEFT_BEHIND_M = 0.5, 1.0
_STOPPED_M = 0.35
_FROZEN_S = 1.2  # Some drivers repeat a 1 Hz fix at their own rate.
_ADRIFT_S = 0.5  # A boat that brakes at 1.5 m/s² is then 0.2 m short of where its last velocity would put it.
_KEPT_PERIODS = 4  # Fixes can come in bursts, so the longest of a few periods counts.
_HOPS, _HOP_SIGMAS = 9, 1.67  # the median length of the difference of two errors
_EXACT_M, _NAMED_SCATTER_M = 0.08, 0.2
_VELOCITY_SIGMA_MPS, _WRONG_VELOCITY_MPS, _LEAST_TRACK_GAIN = 0.1, 1.0, 0.3


class _Fix(NamedTuple):
    time_s: float
    place_m: complex
    miss_m: complex = 0j
    """From where it was expected."""


class Receiver:
    def __init__(self, name: str, sensor: Sensor) -> None:
        self.datum: LatLon | str = name
        self.antenna_in_body_m = sensor.body_from_housing.translation_m
        self.jump_count = 0
        self._jump = _Fix(-math.inf, 0j)
        self.forget()

    def forget(self) -> None:
        self.position = Series(FIX_HOLD_S, _RATE_WINDOW_S)
        self.velocity = Series(FIX_HOLD_S, _RATE_WINDOW_S)
        self.is_dead_reckoning = False
        self._last = _Fix(-math.inf, complex("nan"))  # the last fix that was no repeat
        self._used_s = self._repeated_s = -math.inf
        self._period_s, self._step_mps = 1.0, math.inf
        self._periods_s = deque([self._period_s], maxlen=_KEPT_PERIODS)
        self._delay_s = 0.0  # how old its last position was in the frame that brought it
        self._waits_s = deque([FIX_HOLD_S], maxlen=_KEPT_PERIODS)  # its age in the frame that brought the next
        self._wild: _Fix | None = None
        self._hops_m: deque[float] = deque([0.0] * (_HOPS // 2), maxlen=_HOPS)
        self._velocity_errors_mps: deque[complex] = deque(maxlen=_HOPS)
        self._scatter_m = self._usual_velocity_error_mps = 0.0
        self._velocity_is_biased = False

    @property
    def velocity_s(self) -> float:
        """When its latest velocity was true."""
        last_s = self.position.last_s
        if self._gives_velocity(last_s):
            return self.velocity.last_s
        return (last_s + max(last_s - _RATE_WINDOW_S, self.position.first_s)) / 2

    def velocity_at(self, time_s: float) -> list[float] | None:
        if self._gives_velocity(time_s):
            return self.velocity.at(time_s, rate=(0.0, 0.0))
        return self.position.rate() if len(self.position) > 1 else None

    def needs_odometry(self, time_s: float) -> bool:
        """Whether its fixes are late, or are repeats. A repeat may be true, or the receiver may be frozen."""
        is_late = 2 * self._period_s + 0.1 < time_s - self._used_s < DEAD_RECKONING_S
        return self.position.covers(time_s) and (is_late or self._repeated_s > self._last.time_s)

    def is_adrift(self, time_s: float) -> bool:
        """Whether a fix is overdue and odometry has not taken its place, so that a turn or a stop would go unseen."""
        # One long wait is an outage. One that recurs is the habit of a slow receiver, or of a link that sends bursts.
        usual_s = max(self._delay_s + max(self._periods_s), sorted(self._waits_s)[-2:][0])
        return time_s > max(self._last.time_s, self.position.last_s) + usual_s + _ADRIFT_S

    def note_arrival(self, frame_s: float, newest_s: float) -> None:
        """Takes the times of a frame and of the newest position in it, before its positions are added."""
        if wait_s := self.unplaced_s(frame_s):
            self._waits_s.append(wait_s)
        self._delay_s = max(frame_s - newest_s, 0.0)

    def add_position(self, time_s: float, place_m: complex, turn_radps: float) -> None:
        last, is_repeat = self._last, place_m == self._last.place_m
        if is_repeat:
            self._repeated_s = time_s
        else:
            self._last, self._period_s = _Fix(time_s, place_m), min(time_s - last.time_s, 1.0)
            self._periods_s.append(self._period_s)
            self._step_mps = abs(place_m - last.place_m) / max(self._period_s, 0.01)
        if not self.position.covers(time_s):
            if not (is_repeat and self._is_left_behind()):
                self._use(time_s, place_m)
            return

        velocity_mps, step_s = self.velocity_at(time_s), max(time_s - self.position.last_s, 0.0)
        expected_m = complex(*self.position.at(time_s, velocity_mps))
        speed_mps = 0.0 if velocity_mps is None else math.hypot(*velocity_mps)
        if not self._gives_velocity(time_s):  # A boat that brakes to a stop has a last step that is short.
            speed_mps = min(speed_mps, self._step_mps)
        if is_repeat and (speed_mps > UNDER_WAY_MPS or (self.is_dead_reckoning and self._is_left_behind())):
            return

        # A manoeuvre takes the boat off its line. A velocity that is derived from positions is half a window old.
        lag_s = 0.0 if self._gives_velocity(time_s) else _RATE_WINDOW_S
        manoeuvre_m = math.hypot(_ACCELERATION_MPS2, speed_mps * turn_radps) * step_s * (step_s + lag_s) / 2
        if not is_repeat and velocity_mps is not None and not self.is_dead_reckoning:
            self._note_hop(last, complex(*velocity_mps), manoeuvre_m)
        gate_m = _LEAST_JUMP_M + 4 * self._scatter_m + manoeuvre_m
        gate_m += _MAX_SPEED_MPS * step_s * (velocity_mps is None)
        fix = _Fix(time_s, place_m, place_m - expected_m)
        if abs(fix.miss_m) <= gate_m:
            self._use(time_s, place_m - (1 - self._gain(time_s, step_s)) * fix.miss_m)
        elif self._wild is None:  # One wild fix is dropped.
            self._wild = fix
        else:
            self._follow_jump(self._wild, fix, gate_m)

    def add_odometry(self, time_s: float, place_m: complex, *, is_sure: bool) -> None:
        """Takes the antenna's position as the other sensors give it."""
        if not self.needs_odometry(time_s) or time_s - self._used_s > DEAD_RECKONING_S:
            return
        if self._used_s < self._repeated_s and self._bears_out_repeats(time_s, place_m):
            self.position.cut(-math.inf)
            self.position.add(self._last.time_s, self._last.place_m.real, self._last.place_m.imag)
            self._use(self._repeated_s, self._last.place_m)
        elif not is_sure:
            return
        elif self._used_s < self._repeated_s or self._used_s < time_s - FIX_HOLD_S / 10:
            self.is_dead_reckoning = True
        elif abs(place_m - self._last.place_m) > _LEFT_BEHIND_M:
            self.is_dead_reckoning = True
            self.position.cut(time_s)
        if self.is_dead_reckoning:
            self.position.add(time_s, place_m.real, place_m.imag)

    def note_jump(self, time_s: float, size_m: float) -> None:
        self._jump = _Fix(time_s, 0j, size_m)

    def findings(self, time_s: float) -> list[Finding]:
        found = []
        repeated_s, lost_s = self._repeated_s - self._last.time_s, time_s - self._used_s
        if repeated_s > _FROZEN_S and self._used_s < self._repeated_s and self._is_left_behind(time_s):
            found.append(Finding(FindingKind.FROZEN, f"it has repeated one fix for {repeated_s:.1f} s under way"))
        if self.is_dead_reckoning and lost_s > _FROZEN_S and self.position.covers(time_s):
            text = f"the other sensors have carried the position on for {lost_s:.0f} s, of {DEAD_RECKONING_S:.0f} s"
            found.append(Finding(FindingKind.DEAD_RECKONING, text))
        if len(self._hops_m) == _HOPS and self._scatter_m > _NAMED_SCATTER_M and lost_s < FIX_HOLD_S:
            text = f"its position scatters by {self._scatter_m:.1f} m, and is smoothed"
            found.append(Finding(FindingKind.JUMP, text, degrades=False))
        if time_s - self._jump.time_s < NAMED_S:
            size_m = abs(self._jump.miss_m)
            size = f"{size_m:.1f} m" if size_m < 1000 else f"{size_m / 1000:,.0f} km"
            found.append(Finding(FindingKind.JUMP, f"its position jumped by {size}"))
        return found

    def unplaced_s(self, time_s: float) -> float:
        """For how long it has given no position, or 0 if it has never given one."""
        last_s = max(self._last.time_s, self._repeated_s)
        return time_s - last_s if last_s > -math.inf else 0.0

    def _gives_velocity(self, time_s: float) -> bool:
        """Whether it reports a velocity that its positions bear out."""
        least_mps = _WRONG_VELOCITY_MPS + 2 * self._scatter_m / max(self._period_s, 0.01)
        is_wrong = self._usual_velocity_error_mps > 2 * least_mps or self._velocity_is_biased
        return self.velocity.covers(time_s) and not (is_wrong or self.is_dead_reckoning)

    def _bears_out_repeats(self, time_s: float, place_m: complex) -> bool:
        """Whether the boat has truly stopped dead, as against a quay."""
        smoothed_m = complex(*self.position.at(self._last.time_s))
        off_m = min(abs(place_m - self._last.place_m), abs(place_m - smoothed_m))
        expected_m = complex(*self.position.at(time_s))
        return 3 * off_m < _STOPPED_M < abs(expected_m - smoothed_m) and time_s - self._used_s < FIX_HOLD_S

    def _is_left_behind(self, time_s: float | None = None) -> bool:
        """Whether the boat has gone on from the place that the receiver last gave."""
        if not self.position:
            return False
        place_m = complex(*self.position.at(self._repeated_s if time_s is None else time_s))
        return abs(place_m - self._last.place_m) > _LEFT_BEHIND_M

    def _note_hop(self, before: _Fix, velocity_mps: complex, manoeuvre_m: float) -> None:
        step_s, moved_m = self._last.time_s - before.time_s, self._last.place_m - before.place_m
        if not 0 < step_s < FIX_HOLD_S:
            return
        hop_m = min(abs(moved_m - velocity_mps * step_s), abs(moved_m - complex(*self.position.rate()) * step_s))
        self._hops_m.append(max(hop_m - manoeuvre_m, 0.0))
        self._scatter_m = statistics.median(self._hops_m) / _HOP_SIGMAS
        if self.velocity.covers(self._last.time_s):
            self._note_velocity_error(complex(*self.velocity.latest) - moved_m / step_s)

    def _note_velocity_error(self, error_mps: complex) -> None:
        (errors_mps := self._velocity_errors_mps).append(error_mps)
        sizes_mps = list(map(abs, errors_mps))
        self._usual_velocity_error_mps = statistics.median_low(sizes_mps) if len(sizes_mps) >= 3 else 0.0
        are_all_wrong = len(sizes_mps) == _HOPS and min(sizes_mps) > _WRONG_VELOCITY_MPS
        self._velocity_is_biased = are_all_wrong and abs(sum(errors_mps)) > 0.9 * sum(sizes_mps)

    def _gain(self, time_s: float, step_s: float) -> float:
        """The share of a fix's miss to follow. It is a Kalman filter's steady gain."""
        if (scatter_m := self._scatter_m) < _EXACT_M:
            return 1.0
        gain = _VELOCITY_SIGMA_MPS * math.sqrt(step_s) / scatter_m
        return min(gain if self._gives_velocity(time_s) else max(gain, _LEAST_TRACK_GAIN, step_s), 1.0)

    def _follow_jump(self, first: _Fix, second: _Fix, gate_m: float) -> None:
        """Two fixes in turn were wild. The past moves with a jump, so that no pose is interpolated across it."""
        earlier, agree = self._jump, abs(second.miss_m - first.miss_m) < gate_m
        goes_on = first.time_s - earlier.time_s < _SAME_MOTION_S and abs(first.miss_m - earlier.miss_m) < gate_m
        if agree and not goes_on:
            self.position.shift(second.miss_m.real, second.miss_m.imag)
        else:  # It is the velocity that was wrong.
            self.position.cut(-math.inf)
            start = earlier if goes_on else first
            if abs(second.place_m - start.place_m) < _MAX_SPEED_MPS * (second.time_s - start.time_s):
                self.position.add(start.time_s, start.place_m.real, start.place_m.imag)
        self._jump, self.jump_count = first, self.jump_count + 1
        self._use(second.time_s, second.place_m)

    def _use(self, time_s: float, place_m: complex) -> None:
        self.position.add(time_s, place_m.real, place_m.imag)
        self._used_s, self._wild, self.is_dead_reckoning = time_s, None, False
