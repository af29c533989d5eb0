"""Coverage: where a sensor looked in one sample, and so where its silence means something. All is in world."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints

FAN_LIKELY, FAN_FREE, FAN_OCCUPIED = 1, 2, 3
SECTORS = 720
"""Steps of azimuth in world, from -pi."""
MAX_SLOPE, BINS_PER_SLOPE = 4, 1000
"""A beam's slope is the tangent of its elevation in the scanner's housing."""
SKYLINE_STEP_M, SKYLINE_STEPS = 4.0, 32
STACK_HALF_SIDE = 64


@dataclass(frozen=True)
class Sector:
    """A sensor's horizontal field of view."""

    middle_rad: float  # anticlockwise from world's x
    half_width_rad: float
    max_range_m: float = math.inf
    """It reports nothing beyond this."""
    small_obstacle_range_m: float = 0.0
    """Within this it would have had a return from a small obstacle. 0 if the sector alone does not say."""
    silent: bool = False
    """It has had no return for a while, so it may be blind."""


class BeamLayout(NamedTuple):
    """Where a LiDAR fires in one scan, in its housing."""

    beams_below: Floats32
    """A running sum by slope, from -MAX_SLOPE. It counts rows, or if `scattered`, beams per radian of azimuth."""
    scattered: bool
    """The pattern does not repeat, so only the chance of a hit is known."""
    filling_scans: int
    """How many scans it takes to fill the holes between its traces, which can pass round a thing of any size."""
    lowest_slope: float
    highest_slope: float
    open_directions: Flags  # (180, 360) degrees: swept, and not behind own hull


class Shadows(NamedTuple):
    """What stands in a scan's way, by sector."""

    blocked_m: Floats32  # the nearest return that is not clutter
    hidden_m: Floats32  # the nearest return of a thing that is surely solid
    skyline: Floats32  # (SECTORS, SKYLINE_STEPS): the greatest rise over range of any return up to each step's end


class Stacks(NamedTuple):
    """A scan's returns by square metre, with all lengths from the scanner. A position is that of the lowest return."""

    numbers: Ints  # [y, x], from the scanner's own square less STACK_HALF_SIDE; -1 where there is no stack
    x_m: Floats32
    y_m: Floats32
    low_m: Floats32
    high_m: Floats32
    counts: Floats32


class Surface(NamedTuple):
    """The water, as one scan was levelled against it."""

    plane: Floats  # z from the scanner: slope in x, slope in y, z beneath it
    margin_m: float  # returns lower than this above the plane were taken for water
    tilt_error_rad: float  # two sigma
    measured_to_m: float  # beyond this range, the margin was lowered by the tilt error


@dataclass(frozen=True, eq=False)
class Beams:
    """Where a LiDAR's beams travelled without a return."""

    housing_from_world: Floats  # (3, 3)
    layout: BeamLayout
    find_shadows: Callable[[], Shadows]
    surface: Surface
    range_m: float
    """In clear air, it surely sees a dark thing this far."""
    reach_m: float
    """Beyond this, it could miss the smallest obstacle."""
    headroom_reach_m: float
    """Beyond this, a bridge could fit between its rows."""
    overhang_m: Floats | None
    """From the scanner, the convex outline of where something could hang above the highest beam. None is anywhere."""
    silent: bool
    """Nothing shows that the scanner sees. Calm water and a blinded scanner look the same."""
    stacks: Stacks
    shown_m: float = math.inf
    """It has lately had returns from this far. Beyond, it is as if it were silent."""
    sees_m: Floats32 = field(default_factory=lambda: np.full(SECTORS, np.inf, np.float32))
    """By sector. Beyond this it has no returns, or has lost things that it saw, so its beams empty nothing."""

    @property
    def shadows(self) -> Shadows:
        """They are found at their first use. That is usually the map's, which runs beside the tracker."""
        return self.find_shadows()


@dataclass(frozen=True, eq=False)
class Fan:
    """A polar grid of the water that a camera sees. Its cells are 0 for unknown, or one of the FAN values."""

    first_rad: float  # anticlockwise from world's x
    width_rad: float
    cells: Bytes  # (sectors, steps); a step is a grid cell long

    @property
    def sector(self) -> Sector:
        half_rad = self.width_rad * len(self.cells) / 2
        return Sector(self.first_rad + half_rad, half_rad)


@dataclass(frozen=True, eq=False)
class Coverage:
    sensor: str
    time_s: float
    position_m: Floats  # (2,)
    sector: Sector
    beams: Beams | None = None
    fan: Fan | None = None
    limit: str = ""
    """What most limits the water that this sensor frees, and what to declare or change."""

    @property
    def shows_absence(self) -> bool:
        """Whether this sensor can tell that a thing has gone."""
        return bool(self.beams or self.fan or self.sector.small_obstacle_range_m)
