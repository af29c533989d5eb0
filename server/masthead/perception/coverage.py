"""Coverage: where a sensor looked in one sample, and so where its silence means something. All is in world."""

import math
from dataclasses import dataclass

from masthead.geometry import Bytes, Flags, Floats, Floats32

FAN_LIKELY, FAN_FREE, FAN_OCCUPIED = 1, 2, 3


@dataclass(frozen=True)
class Sector:
    """A sensor's horizontal field of view."""

    middle_rad: float  # anticlockwise from world's x
    half_width_rad: float
    max_range_m: float = math.inf
    """It reports nothing beyond this."""
    small_obstacle_range_m: float = 0.0
    """Within this it would have had a return from a small obstacle. 0 if the sector alone does not say."""


@dataclass(frozen=True, eq=False)
class Beams:
    """Where a LiDAR's beams travelled without a return. Directions are in the scanner's housing."""

    housing_from_world: Floats  # (3, 3)
    water_z_m: Floats  # the surface, from the scanner: slope in x, slope in y, z beneath it
    water_margin_m: float  # returns lower than this above the surface were taken for water
    clear_range_m: Floats32  # by world azimuth, from -pi: how far the water was in sight
    miss_rad: Floats32  # by elevation, from -pi/2: the furthest that the nearest beam can be
    open_directions: Flags  # (180, 360) degrees: swept, and not behind own hull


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
