"""Tells one stray frame from a clock that has stepped for good, and a live feed's backlog from its clock."""

import math
from enum import Enum, auto

from masthead.messages import limits

_MAX_GAP_NS = round(limits.MAX_FRAME_GAP_S * 1e9)
_CLOCK_DRIFT = 1e-3  # twenty times a cheap crystal's


class Verdict(Enum):
    NEXT = auto()
    LATE = auto()
    FUTURE = auto()
    STEPPED = auto()


class Timeline:
    def __init__(self) -> None:
        self._last_ns: int | None = None
        self._stray_ns: int | None = None
        self._least_delay_s = math.inf
        self._received_s = 0.0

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

    def backlog_s(self, stamp_ns: int, received_s: float) -> float:
        """How much longer this frame took to arrive than the quickest has. It needs no common clock."""
        delay_s = received_s - stamp_ns * 1e-9
        drift_s = _CLOCK_DRIFT * (received_s - self._received_s)
        self._least_delay_s, self._received_s = min(self._least_delay_s + drift_s, delay_s), received_s
        return delay_s - self._least_delay_s
