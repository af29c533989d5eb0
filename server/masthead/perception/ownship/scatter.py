"""Measures how far the position hops about, as that of a receiver with no corrections does."""

import cmath
from collections import deque

from masthead.perception.ownship.motion import Motion

_SCATTER_FRAMES, _MAX_STEP_S, _MAX_SCATTER_M = 40, 0.25, 2.0


class PositionScatter:
    def __init__(self) -> None:
        self._hops_m: deque[float] = deque(maxlen=_SCATTER_FRAMES)
        self._last: tuple[float, complex, complex] | None = None  # time, position, and velocity from positions

    def update(self, motion: Motion, *, continues: bool) -> float:
        position_m, velocity_mps = complex(*motion.own_ship.position_m), complex("nan")
        if continues and self._last and (step_s := motion.time_s - self._last[0]) > 0:
            velocity_mps = (position_m - self._last[1]) / step_s
            if not cmath.isnan(hop_m := (velocity_mps - self._last[2]) * step_s) and step_s < _MAX_STEP_S:
                self._hops_m.append(abs(hop_m))
        self._last = motion.time_s, position_m, velocity_mps
        # One step of the position makes two hops, and is no scatter. A hop is about twice the error.
        return min(sorted(self._hops_m)[-4] / 2, _MAX_SCATTER_M) if len(self._hops_m) >= 4 else 0.0
