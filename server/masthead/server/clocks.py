"""Finds the clock that most sensors keep, for a frame that bears one sensor's stamp."""

from collections.abc import Mapping

from masthead.messages import Rig, SensorKind, limits

_SKEW_NS = round(limits.MAX_SAMPLE_SKEW_S * 1e9)
_AGREEING_NS = 500_000_000  # sensors on one clock still differ by their sweeps and delays
_STAYING_NS = 250_000_000  # more for the clock in use, so that a borderline case does not flap
_FORGOTTEN_NS = 2_500_000_000
_BORROWED_NS = 1_000_000
_UNIX_NS = range(10**18, 4 * 10**18)  # from 2001 to 2096
_LEAPS_NS = range(15 * 10**9, 40 * 10**9)  # GPS time and TAI are this far ahead of UTC


class Clocks:
    """A synchronizer stamps a frame by its leading sensor. If that one is wrong, the others must not be blamed."""

    def __init__(self, rig: Rig) -> None:
        # An outside detector's reports come when they will.
        self._within_ns = {
            n: _SKEW_NS if s.kind is SensorKind.CONTACTS else _AGREEING_NS for n, s in rig.sensors.items()
        }
        self._latest_ns: dict[str, int] = {}
        self._silent_ns: dict[str, int] = {}
        self._shift_ns = 0
        self._last_ns: int | None = None
        self._kept_since_ns = 0
        self.leader = ""
        """The sensor whose clock the last frame went by, or "" for the feeder's own."""

    def frame_time_ns(self, stamp_ns: int, newest_ns: Mapping[str, int]) -> int:
        """`newest_ns` is the last stamp of each sensor in the frame."""
        running_ns = self._listen(newest_ns)
        time_ns, self.leader = stamp_ns, ""
        # A feeder that stamps frames by a clock of its own has settled it.
        if lender := next((name for name, ns in newest_ns.items() if abs(ns - stamp_ns) <= _BORROWED_NS), None):
            others_ns = [ns for ns in running_ns.values() if abs(ns - stamp_ns) > self._within_ns[lender]]
            if others_ns or self._shift_ns:
                times_ns = [stamp_ns - self._shift_ns, stamp_ns, *sorted(others_ns, reverse=True)]
                time_ns = max(times_ns, key=lambda ns: self._merit(ns, times_ns))
            self.leader = min(newest_ns, key=lambda name: abs(newest_ns[name] - time_ns))
        if not self._continues(time_ns):
            self._kept_since_ns = time_ns
        self._shift_ns, self._last_ns = stamp_ns - time_ns, time_ns
        return time_ns

    def _listen(self, newest_ns: Mapping[str, int]) -> dict[str, int]:
        """Returns the stamps that have moved, and notes how long each other sensor has been silent."""
        running_ns = {name: ns for name, ns in newest_ns.items() if ns != self._latest_ns.get(name)}
        steps_ns = [ns - self._latest_ns[name] for name, ns in running_ns.items() if name in self._latest_ns]
        step_ns = min((ns for ns in steps_ns if ns > 0), default=0)
        self._silent_ns = {name: ns + step_ns for name, ns in self._silent_ns.items() if ns + step_ns < _FORGOTTEN_NS}
        self._silent_ns |= dict.fromkeys(running_ns, 0)
        self._latest_ns |= running_ns
        return running_ns

    def _merit(self, time_ns: int, rivals_ns: list[int]) -> tuple[int, bool, bool, bool, bool]:
        """Most sensors; then the clock long kept; then Unix time, and UTC; then the last frame's."""
        slack_ns = _STAYING_NS * (time_ns == rivals_ns[0] and self._shift_ns != 0)
        votes = sum(
            abs(self._latest_ns[name] + silent_ns - time_ns) <= self._within_ns[name] + slack_ns
            for name, silent_ns in self._silent_ns.items()
        )
        kept = self._continues(time_ns)
        is_utc = not any(time_ns - rival_ns in _LEAPS_NS for rival_ns in rivals_ns)
        return votes, kept and time_ns - self._kept_since_ns > _SKEW_NS, time_ns in _UNIX_NS, is_utc, kept

    def _continues(self, time_ns: int) -> bool:
        return self._last_ns is not None and -_AGREEING_NS <= time_ns - self._last_ns <= _SKEW_NS
