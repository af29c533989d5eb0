"""Finds the clock that most sensors keep, for a frame that bears one sensor's stamp."""

from collections.abc import Mapping

from masthead.messages import limits

_SKEW_NS = round(limits.MAX_SAMPLE_SKEW_S * 1e9)
_BORROWED_NS = 1_000_000
_UNIX_NS = range(10**18, 4 * 10**18)  # from 2001 to 2096
_LEAPS_NS = range(15 * 10**9, 40 * 10**9)  # GPS time and TAI are this far ahead of UTC


class Clocks:
    """A synchronizer stamps a frame by its leading sensor. If that one is wrong, the others must not be blamed."""

    def __init__(self) -> None:
        self._latest_ns: dict[str, int] = {}
        self._shift_ns = 0
        self._last_ns: int | None = None
        self._kept_since_ns = 0

    def frame_time_ns(self, stamp_ns: int, newest_ns: Mapping[str, int]) -> int:
        """`newest_ns` is the last stamp of each sensor in the frame."""
        running_ns = [ns for name, ns in newest_ns.items() if ns != self._latest_ns.get(name)]
        self._latest_ns |= newest_ns
        if any(abs(ns - stamp_ns) <= _BORROWED_NS for ns in newest_ns.values()):
            others_ns = sorted((ns for ns in running_ns if abs(ns - stamp_ns) > _SKEW_NS), reverse=True)
            times_ns = [stamp_ns - self._shift_ns, stamp_ns, *others_ns]
            time_ns = (
                max(times_ns, key=lambda ns: self._merit(ns, times_ns)) if others_ns or self._shift_ns else stamp_ns
            )
        else:  # the feeder stamps frames by a clock of its own, which settles it
            time_ns = stamp_ns
        if not self._continues(time_ns):
            self._kept_since_ns = time_ns
        self._shift_ns, self._last_ns = stamp_ns - time_ns, time_ns
        return time_ns

    def _merit(self, time_ns: int, rivals_ns: list[int]) -> tuple[int, bool, bool, bool, bool]:
        """Most sensors; then the clock long kept; then Unix time, and UTC; then the last frame's."""
        votes = sum(abs(ns - time_ns) <= _SKEW_NS for ns in self._latest_ns.values())
        kept = self._continues(time_ns)
        is_utc = not any(time_ns - rival_ns in _LEAPS_NS for rival_ns in rivals_ns)
        return votes, kept and time_ns - self._kept_since_ns > _SKEW_NS, time_ns in _UNIX_NS, is_utc, kept

    def _continues(self, time_ns: int) -> bool:
        return self._last_ns is not None and abs(time_ns - self._last_ns) <= _SKEW_NS
