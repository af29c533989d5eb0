"""Tells one stray frame from a clock that has stepped for good."""

from enum import Enum, auto

from masthead.messages import limits

_MAX_GAP_NS = round(limits.MAX_FRAME_GAP_S * 1e9)


class Verdict(Enum):
    NEXT = auto()
    LATE = auto()
    FUTURE = auto()
    STEPPED = auto()


class Timeline:
    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._stray_ns: int | None = None

    def judge(self, stamp_ns: int) -> tuple[Verdict, float]:
        """And the step in seconds from the last frame that was taken."""
        last_ns, stray_ns, self._stray_ns = self._last_ns, self._stray_ns, None
        step_s = 0.0 if last_ns is None else (stamp_ns - last_ns) * 1e-9
        if last_ns is None or 0 < stamp_ns - last_ns <= _MAX_GAP_NS:
            self._last_ns = stamp_ns
            return Verdict.NEXT, step_s
        if stray_ns is not None and 0 < stamp_ns - stray_ns <= _MAX_GAP_NS:
            return Verdict.STEPPED, step_s
        self._stray_ns = stamp_ns
        return (Verdict.FUTURE if stamp_ns > last_ns else Verdict.LATE), step_s
