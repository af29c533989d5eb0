"""Sets of azimuths in a scanner's housing, as one flag for each degree from -180."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import label

from masthead.geometry import Flags, Floats, Floats32, Ints, wrap_rad
from masthead.messages import BlindSector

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


def blind_sectors(flags: Flags, body_from_housing: Floats) -> tuple[BlindSector, ...]:
    """The flagged arcs in body, widest first. At least one flag must be set."""
    if flags.all():
        return (BlindSector(0.0, math.tau),)
    firsts, lasts = np.flatnonzero(flags & ~np.roll(flags, 1)), np.flatnonzero(flags & ~np.roll(flags, -1)) + 1
    edges_rad = np.radians(np.array([firsts, np.roll(lasts, -int(lasts[0] <= firsts[0]))]) - 180)
    x, y = np.tensordot(body_from_housing[:2, :2], [np.cos(edges_rad), np.sin(edges_rad)], 1)
    starts_rad, stops_rad = np.arctan2(y, x)[:: 1 if body_from_housing[2, 2] > 0 else -1]
    sectors = map(BlindSector, starts_rad.tolist(), ((stops_rad - starts_rad) % math.tau).tolist())
    return tuple(sorted(sectors, key=lambda sector: -sector.width_rad))


def describe_sectors(sectors: Sequence[BlindSector]) -> str:
    """Such as "from 45 port to 45 starboard", in degrees from the bow. The words run clockwise."""
    if sectors[0].width_rad == math.tau:
        return "all round"
    return " and ".join(
        f"from {_side(each.start_rad + each.width_rad)} to {_side(each.start_rad)}" for each in sectors[:_MOST_NAMED]
    )


def _side(azimuth_rad: float) -> str:
    port_deg = round(math.degrees(wrap_rad(azimuth_rad)))
    return {0: "the bow", 180: "the stern"}.get(
        abs(port_deg), f"{abs(port_deg)} {'port' if port_deg > 0 else 'starboard'}"
    )
