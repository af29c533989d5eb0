"""Decides a frame's time, and whether that continues from the last frame's."""

from collections.abc import Mapping

from masthead.messages import Rig, SensorKind, limits

_SKEW_NS = round(limits.MAX_SAMPLE_SKEW_S * 1e9)
_MAX_GAP_NS = round(limits.MAX_FRAME_GAP_S * 1e9)
_AGREEING_NS = 500_000_000  # Sensors on one clock still differ by their sweeps and delays.
_HYSTERESIS_NS = 250_000_000  # added for the clock in use, so that a borderline case does not switch to and fro
_FORGOTTEN_NS = 2_500_000_000  # A sensor that has been silent for this long has no vote.
_SAME_STAMP_NS = 1_000_000
_UNIX_NS = range(10**18, 4 * 10**18)  # from 2001 to 2096
_LEAPS_NS = range(15 * 10**9, 40 * 10**9)  # GPS time and TAI are this far ahead of UTC.


class FrameClock:
    """Finds the clock that most sensors keep.

    A synchronizer gives a frame its leading sensor's stamp. If that sensor's clock is wrong, it must be the one named.
    """

    def __init__(self, rig: Rig) -> None:
        # Contacts come at irregular times, so they get a wider tolerance.
        self._tolerance_ns = {
            n: _SKEW_NS if s.kind is SensorKind.CONTACTS else _AGREEING_NS for n, s in rig.sensors.items()
        }
        self._latest_ns: dict[str, int] = {}
        self._silent_ns: dict[str, int] = {}
        self._shift_ns = 0  # the last frame's stamp less its time
        self._last_ns: int | None = None
        self._in_use_since_ns = 0
        self.leader = ""
        """The sensor whose clock gave the last frame's time, or "" for the feeder's own."""

    def frame_time_ns(self, stamp_ns: int, newest_ns: Mapping[str, int], feeder_age_s: float) -> int:
        """`newest_ns` is the last stamp of each sensor in the frame. `feeder_age_s` is `Frame.age_s`."""
        running_ns = self._note_stamps(newest_ns)
        time_ns, self.leader = stamp_ns, ""
        # A stamp that is no sensor's comes from the feeder's own clock, and is taken as it is.
        if stamped_by := next((n for n, ns in newest_ns.items() if abs(ns - stamp_ns) <= _SAME_STAMP_NS), None):
            others_ns = [ns for ns in running_ns.values() if abs(ns - stamp_ns) > self._tolerance_ns[stamped_by]]
            if others_ns or self._shift_ns:
                candidates_ns = [stamp_ns - self._shift_ns, stamp_ns, *sorted(others_ns, reverse=True)]
                time_ns = max(candidates_ns, key=lambda ns: self._rank(ns, candidates_ns, feeder_age_s))
            self.leader = min(newest_ns, key=lambda name: abs(newest_ns[name] - time_ns))
        if not self._continues(time_ns):
            self._in_use_since_ns = time_ns
        self._shift_ns, self._last_ns = stamp_ns - time_ns, time_ns
        return time_ns

    def _note_stamps(self, newest_ns: Mapping[str, int]) -> dict[str, int]:
        """Returns the stamps that have moved, and notes how long each other sensor has been silent."""
        running_ns = {name: ns for name, ns in newest_ns.items() if ns != self._latest_ns.get(name)}
        steps_ns = [ns - self._latest_ns[name] for name, ns in running_ns.items() if name in self._latest_ns]
        step_ns = min((ns for ns in steps_ns if ns > 0), default=0)
        self._silent_ns = {name: ns + step_ns for name, ns in self._silent_ns.items() if ns + step_ns < _FORGOTTEN_NS}
        self._silent_ns |= dict.fromkeys(running_ns, 0)
        self._latest_ns |= running_ns
        return running_ns

    def _rank(self, time_ns: int, candidates_ns: list[int], feeder_age_s: float) -> tuple[int | bool, ...]:
        """Most votes win. Ties go to the feeder's wall clock, a clock long in use, Unix time, UTC, and the last one."""
        slack_ns = _HYSTERESIS_NS * (time_ns == candidates_ns[0] and self._shift_ns != 0)
        votes = sum(
            abs(self._latest_ns[name] + silent_ns - time_ns) <= self._tolerance_ns[name] + slack_ns
            for name, silent_ns in self._silent_ns.items()
        )
        from_wall_clock_ns = abs(time_ns - candidates_ns[1] - feeder_age_s * 1e9)
        is_current = feeder_age_s != 0 and from_wall_clock_ns <= _AGREEING_NS + slack_ns
        in_use = self._continues(time_ns)
        long_in_use = in_use and time_ns - self._in_use_since_ns > _SKEW_NS
        is_utc = not any(time_ns - other_ns in _LEAPS_NS for other_ns in candidates_ns)
        return votes, is_current, long_in_use, time_ns in _UNIX_NS, is_utc, in_use

    def _continues(self, time_ns: int) -> bool:
        return self._last_ns is not None and -_AGREEING_NS <= time_ns - self._last_ns <= _SKEW_NS


class Timeline:
    """Tells one stray frame from a clock that has stepped for good."""

    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._stray_ns: int | None = None

    def step_s(self, time_ns: int) -> float | None:
        """The time since the last accepted frame, or None if there was none."""
        return None if self._last_ns is None else (time_ns - self._last_ns) * 1e-9

    def continues(self, time_ns: int) -> bool:
        return _follows(time_ns, self._last_ns)

    def confirms_step(self, time_ns: int) -> bool:
        """For a frame that does not continue: whether it follows the frame before it, which did not either."""
        stray_ns, self._stray_ns = self._stray_ns, time_ns
        return _follows(time_ns, stray_ns)

    def accept(self, time_ns: int) -> None:
        self._last_ns, self._stray_ns = time_ns, None


def _follows(time_ns: int, earlier_ns: int | None) -> bool:
    return earlier_ns is not None and 0 < time_ns - earlier_ns <= _MAX_GAP_NS
