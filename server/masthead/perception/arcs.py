"""Sets of azimuths in a scanner's housing, as one flag for each degree from -180."""

import math

import numpy as np
from scipy.ndimage import label

from masthead.geometry import Flags, Floats, Floats32, Ints

_MOST_NAMED = 3


def number_arcs(flags: Flags) -> Ints:
    """0 where a flag is not set. Elsewhere, a number that is the same throughout one unbroken arc."""
    numbers: Ints = label(flags)[0]
    if flags[0] and flags[-1]:
        numbers[numbers == numbers[-1]] = numbers[0]
    return numbers


def least_around(values: Floats32, steps: int) -> Floats32:
    """For values that go once round a circle, the least of each and those within `steps` to either side."""
    least, width = np.concatenate((values[len(values) - steps :], values, values[:steps])), 1
    while shift := min(width, 2 * steps + 1 - width):
        least, width = np.minimum(least[:-shift], least[shift:]), width + shift
    return least


def describe_arcs(flags: Flags, body_from_housing: Floats) -> str:
    """Such as "from 45 port to 45 starboard", in degrees from the bow. Each arc runs clockwise."""
    if flags.all():
        return "all round"
    firsts, lasts = np.flatnonzero(flags & ~np.roll(flags, 1)), np.flatnonzero(flags & ~np.roll(flags, -1)) + 1
    arcs = list(zip(firsts.tolist(), np.roll(lasts, -int(lasts[0] <= firsts[0])).tolist(), strict=True))
    clockwise = -1 if body_from_housing[2, 2] > 0 else 1
    widest = sorted(arcs, key=lambda arc: -((arc[1] - arc[0]) % 360))[:_MOST_NAMED]
    return " and ".join(
        "from {} to {}".format(*(_side(edge - 180, body_from_housing) for edge in arc[::clockwise])) for arc in widest
    )


def _side(azimuth_deg: float, body_from_housing: Floats) -> str:
    x, y, _ = body_from_housing @ (math.cos(math.radians(azimuth_deg)), math.sin(math.radians(azimuth_deg)), 0)
    port_deg = round(math.degrees(math.atan2(y, x)))
    return {0: "the bow", 180: "the stern"}.get(
        abs(port_deg), f"{abs(port_deg)} {'port' if port_deg > 0 else 'starboard'}"
    )
