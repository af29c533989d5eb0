"""Finds the velocity that best lays an object's returns on those of the last second's scans."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.motion.footprints import CELL_M, Footprints, cell_at
from masthead.perception.vectors import Vectors

SPAN_S = 0.85
"""The scans of this last while are matched. A thing that has just got under way was still before it."""
_SLOWER_IS_BETTER = 0.03  # for each m/s: a hull that slides along itself fits any higher speed too


def _square_grid(step_mps: float, steps: int) -> Vectors:
    along_mps = step_mps * np.arange(-steps, steps + 1)
    return np.ravel(along_mps + 1j * along_mps[:, None])


_SEARCHES_MPS = _square_grid(0.3, 10), _square_grid(0.3 / 3, 3)  # a coarse one, and a fine one round its best


def register(samples: Floats, footprints: Footprints, ages_s: Floats, guess_mps: complex) -> complex:
    """The best velocity near a guess. Each sample is x, y and its age."""
    best_mps, best = guess_mps, -1.0
    for offsets_mps in _SEARCHES_MPS:
        tried_mps = best_mps + offsets_mps
        scores = match(samples, footprints, ages_s, tried_mps) / (1 + _SLOWER_IS_BETTER * np.abs(tried_mps))
        if scores.max() > best:
            best_mps, best = tried_mps.item(scores.argmax()), scores.max()
    return best_mps


def match(samples: Floats, footprints: Footprints, ages_s: Floats, velocities_mps: Vectors) -> Floats:
    """For each velocity, the share of samples and scans in which the moved sample lands on a return.

    A near miss counts for half.
    """
    slots, halves = np.flatnonzero(ages_s < SPAN_S), np.zeros(len(velocities_mps), np.int64)
    _count_halves(samples, footprints, ages_s, slots, velocities_mps, halves)
    return halves / max(2 * len(samples) * len(slots), 1)


@kernel_no_alloc
def _count_halves(
    samples: Floats, footprints: Footprints, ages: Floats, slots: Ints, velocities: Vectors, halves: Ints
) -> None:
    for k in range(len(samples)):
        for slot in slots:
            x, y, step = samples[k, 0], samples[k, 1], samples[k, 2] - ages[slot]
            for tried in range(len(velocities) * (step != 0)):
                column = math.floor((x + velocities[tried].real * step) / CELL_M)
                row = math.floor((y + velocities[tried].imag * step) / CELL_M)
                on = footprints[cell_at(row, column)]
                near = on | footprints[cell_at(row, column - 1)] | footprints[cell_at(row, column + 1)]
                near |= footprints[cell_at(row - 1, column)] | footprints[cell_at(row + 1, column)]
                halves[tried] += (on >> slot & 1) + (near >> slot & 1)
