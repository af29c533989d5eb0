"""Finds the velocity that best lays an object's returns on those of the last second's scans."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel
from masthead.perception.motion.footprints import CELL_M, Footprints, cell_of

SPAN_S = 0.85
"""The scans of this last while are matched. A thing that has just got under way was still before it."""
_SEARCH_MPS, _STEPS = 3.0, 10
_SLOWER_IS_BETTER = 0.03  # for each m/s: a hull that slides along itself fits any higher speed too


@kernel
def register(
    samples: Floats, footprints: Footprints, ages: Floats, guess_x: float, guess_y: float
) -> tuple[float, float]:
    """The best velocity near a guess. Each sample is x, y and its age."""
    best_x, best_y, best = guess_x, guess_y, -1.0
    for step, steps in ((_SEARCH_MPS / _STEPS, _STEPS), (_SEARCH_MPS / _STEPS / 3, 3)):
        middle_x, middle_y = best_x, best_y
        for row in range(-steps, steps + 1):
            for column in range(-steps, steps + 1):
                vx, vy = middle_x + column * step, middle_y + row * step
                score = match(samples, footprints, ages, vx, vy) / (1 + _SLOWER_IS_BETTER * math.hypot(vx, vy))
                if score > best:
                    best_x, best_y, best = vx, vy, score
    return best_x, best_y


@kernel
def match(samples: Floats, footprints: Footprints, ages: Floats, vx: float, vy: float) -> float:
    """The share of samples and scans in which the moved sample lands on a return. A near miss counts for half."""
    total, slots = 0.0, np.flatnonzero(ages < SPAN_S)
    for k in range(len(samples)):
        for slot in slots:
            x, y = samples[k, 0] + vx * (samples[k, 2] - ages[slot]), samples[k, 1] + vy * (samples[k, 2] - ages[slot])
            on = footprints[cell_of(x, y)]
            beside = footprints[cell_of(x - CELL_M, y)] | footprints[cell_of(x + CELL_M, y)]
            beside |= footprints[cell_of(x, y - CELL_M)] | footprints[cell_of(x, y + CELL_M)]
            total += (ages[slot] != samples[k, 2]) * ((on >> slot & 1) + ((on | beside) >> slot & 1))
    return total / max(2 * len(samples) * len(slots), 1)
