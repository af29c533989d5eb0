"""What every ranging sensor's stage hands on: one look at the water, in world."""

import math
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.messages import SensorKind
from masthead.perception.shapes import Shapes

# Fusion and tracking take the nearest this many of a look's objects. The grid takes them all.
MAX_OBSERVATIONS = 1000


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where and when a sensor looked, and how well it measures."""

    sensor: str
    kind: SensorKind
    time_s: float
    position_m: Floats  # (2,)
    range_sigma_m: float
    bearing_sigma_rad: float


@dataclass(slots=True, eq=False)  # not frozen, which makes each take four times as long to build
class Observation:
    """One object as one sensor saw it."""

    viewpoint: Viewpoint
    box: Floats  # centre x and y, length, width, yaw
    outline_m: Floats
    existence: float
    z_range_m: tuple[float, float] | None = None
    radial_speed_mps: float | None = None
    """Along the line from the sensor to the box's centre, with own motion removed."""
    overhead: bool = False


@dataclass(frozen=True, eq=False)
class Beams:
    """Where a LiDAR's beams went unhindered. Directions are in the scanner's housing."""

    housing_from_world: Floats  # (3, 3)
    water_z_m: Floats  # the surface, from the scanner: slope in x, slope in y, z beneath it
    water_margin_m: float  # returns lower than this above the surface were taken for water
    clear_range_m: Floats32  # by world azimuth, from -pi: how far the water was in sight
    miss_rad: Floats32  # by elevation, from -pi/2: the furthest that the nearest beam can be
    open_directions: Flags  # (180, 360) degrees: swept, and not behind own hull


@dataclass(frozen=True)
class Sweep:
    """The sector that a sensor covers. A radar's is where it would have had a return from a small obstacle."""

    middle_rad: float  # anticlockwise from world's x
    half_width_rad: float
    range_m: float
    height_m: float


FAN_LIKELY, FAN_FREE, FAN_OCCUPIED = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Fan:
    """What a camera makes of the water, by sector and step of distance. 0 is unknown."""

    first_rad: float  # anticlockwise from world's x
    width_rad: float
    cells: Bytes  # (sectors, steps); a step is a grid cell long


@dataclass(frozen=True, eq=False)
class Look:
    viewpoint: Viewpoint
    observations: list[Observation]
    returns_m: Floats32
    """(3, n), measured from the viewpoint."""
    is_clutter: Flags
    """Rejected returns are no objects, but their cells are not free either."""
    bearings_rad: Floats = field(default_factory=lambda: np.empty(0))
    """Contacts with no range, anticlockwise from world's x."""
    beams: Beams | None = None
    sweep: Sweep | None = None
    fan: Fan | None = None

    @staticmethod
    def of_camera(sensor: str, time_s: float, position_m: Floats, fan: Fan) -> "Look":
        viewpoint = Viewpoint(sensor, SensorKind.CAMERA, time_s, position_m, 0.0, 0.0)
        half_rad = fan.width_rad * len(fan.cells) / 2
        sweep = Sweep(fan.first_rad + half_rad, half_rad, math.inf, 0.0)
        return Look(viewpoint, [], np.empty((3, 0), np.float32), np.empty(0, np.bool_), sweep=sweep, fan=fan)


def observe(
    viewpoint: Viewpoint,
    shapes: Shapes,
    existence: Floats,
    *,
    height_m: float | None = None,
    radial_speeds_mps: Floats | None = None,
    overhead: bool = False,
) -> list[Observation]:
    """Shapes measured from the viewpoint, as observations in world, nearest first.

    `height_m` is the sensor's, for one that measures heights well.
    """
    boxes = shapes.boxes.copy()
    boxes[:, :2] += viewpoint.position_m
    vertices_m = shapes.vertices_m + viewpoint.position_m
    starts, scores = shapes.starts.tolist(), existence.tolist()
    z_ranges_m = (shapes.z_range_m + (height_m or 0.0)).tolist()
    speeds_mps = [math.nan] * len(shapes) if radial_speeds_mps is None else radial_speeds_mps.tolist()
    nearness_m = np.hypot(shapes.boxes[:, 0], shapes.boxes[:, 1]) - shapes.boxes[:, 2] / 2
    return [
        Observation(
            viewpoint,
            boxes[k],
            vertices_m[starts[k] : starts[k + 1]],
            scores[k],
            None if height_m is None else (z_ranges_m[k][0], z_ranges_m[k][1]),
            None if math.isnan(speeds_mps[k]) else speeds_mps[k],
            overhead,
        )
        for k in np.argsort(nearness_m, kind="stable")[:MAX_OBSERVATIONS].tolist()
    ]
