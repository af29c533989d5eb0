"""Measurements: what a sensor found in one sample, in world.

Later stages ask what a measurement has, such as a shape, a Doppler speed or an identity. They never ask for the kind
of its sensor.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import repeat

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.messages import Contact, Finding, ImageBox
from masthead.perception.coverage import Coverage
from masthead.perception.shapes import Shapes

SHORE_LENGTH_M = 20.0
"""A longer thing at rest is taken for shore."""
UNDER_WAY_MPS = 0.5
"""A radial speed above this is no error of a still thing's Doppler."""
MAX_OBSERVATIONS = 1000
"""Fusion and tracking take the nearest this many of a sample's objects. The grid takes them all."""


class Shape(IntEnum):
    """What an observation tells of its object's shape, from the most exact to the least."""

    OUTLINE = 0  # Dense returns trace the sides that are in view.
    BOX = 1  # An outside system states the length and width.
    CLUSTER = 2  # A few returns lie somewhere on it.
    WIDTH = 3  # Only its width across the line of sight is known.
    POINT = 4


@dataclass(eq=False)  # What is built for each object is not frozen, which would take four times as long.
class Viewpoint:
    """Where and when a sensor measured, and with what errors."""

    sensor: str
    time_s: float
    position_m: Floats  # (2,)
    height_m: float
    range_sigma_m: float
    bearing_sigma_rad: float
    cross_range_sigma_m: float = 0.0
    """An error across the line of sight that does not grow with range."""
    range_error_persists: bool = False
    """The error in range is nearly the same from one sample to the next."""

    def with_range_sigma(self, sigma_m: float) -> "Viewpoint":
        return Viewpoint(
            self.sensor, self.time_s, self.position_m, self.height_m, sigma_m, self.bearing_sigma_rad,
            self.cross_range_sigma_m, self.range_error_persists,
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class VesselReport:
    """A contact with an MMSI: what a vessel says of itself."""

    sensor: str
    time_s: float
    contact: Contact
    center_m: Floats | None
    """In world, if it was given from the boat and not as a latitude and longitude."""
    sigma_m: float
    max_range_m: float


@dataclass(slots=True, eq=False)
class Observation:
    """One object as one sensor measured it."""

    viewpoint: Viewpoint
    shape: Shape
    box: Floats  # centre x and y, length, width, yaw
    outline_m: Floats
    existence: float
    z_range_m: tuple[float, float] | None = None
    radial_speed_mps: float | None = None
    """Along the line from the sensor to the box's centre, with own motion removed."""
    overhead: bool = False
    velocity_mps: Floats | None = None
    name: str = ""
    label: int = -1
    """That of its returns in `Measurements.labels`."""
    whole_length_m: float = 0.0
    """The length of the object that it was cut from, or 0. A LiDAR's parts of one object share it exactly."""

    @property
    def is_report(self) -> bool:
        """Whether an outside system has stated its name, velocity or size."""
        return bool(self.name) or self.velocity_mps is not None or self.shape is Shape.BOX


@dataclass(frozen=True, eq=False)
class InverseRange:
    """One over the horizontal distance, with its standard deviation.

    An error of attitude or of a pixel adds the same amount to it at every distance. So its errors are Gaussian, and
    the horizon is simply 0.
    """

    per_m: Floats
    sigma_per_m: Floats

    def __getitem__(self, which: slice | np.ndarray) -> "InverseRange":
        return InverseRange(self.per_m[which], self.sigma_per_m[which])

    def distance_m(self, sigmas_nearer: float = 0.0) -> Floats:
        """The distance, which is capped at 10 km at and above the horizon."""
        return 1 / np.maximum(self.per_m + sigmas_nearer * self.sigma_per_m, 1e-4)

    @property
    def is_ranged(self) -> Flags:
        """Whether each is known well enough to tell it from the horizon."""
        return self.per_m > 2.5 * self.sigma_per_m


@dataclass(eq=False)
class Recognition:
    """The network's result for one object in one image."""

    label: str
    score: float
    existence: float
    appearance: Floats
    image_box: ImageBox


@dataclass(frozen=True, eq=False)
class ImageObjects:
    """The objects in one image, a row for each. Their bearings are exact, and their distances are rough."""

    recognitions: list[Recognition]
    azimuth_rad: Floats
    half_width_rad: Floats
    inverse_range: InverseRange
    afloat: Flags
    """False for what stands on another object, such as a person in a boat."""
    is_behind: Flags
    """(n, n): whether the second object hides the first one's waterline."""


@dataclass(frozen=True, eq=False)
class Measurements:
    viewpoint: Viewpoint
    observations: list[Observation] = field(default_factory=list)
    returns_m: Floats32 = field(default_factory=lambda: np.empty((3, 0), np.float32))
    """(3, n), measured from the viewpoint."""
    is_clutter: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each return. Clutter makes no object, but its cell is not free either."""
    is_solid: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each dense return, whether it is surely from an object, and not from a crest or spray."""
    dense: bool = False
    """The returns trace surfaces more finely than the grid, and have true heights. So they also show what is hidden."""
    bearings_rad: Floats = field(default_factory=lambda: np.empty(0))
    """Contacts with no range, anticlockwise from world's x."""
    image_objects: ImageObjects | None = None
    labels: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    """For each dense return, the label of its observation, or -1."""
    vessels: Sequence[VesselReport] = ()


@dataclass(frozen=True, eq=False)
class SensorOutput:
    """What a sensor's stage makes of one sample."""

    measurements: Measurements
    coverage: Coverage | None
    fault: str = ""
    """Why some or all of the sample could not be used."""
    no_range_reason: str = ""
    """Why this sensor gives no ranges at present."""
    findings: Sequence[Finding] = ()
    remark: str = ""
    """What limits it, though nothing is known to be wrong."""

    @property
    def sensor(self) -> str:
        return self.measurements.viewpoint.sensor


def observe(
    viewpoint: Viewpoint,
    shape: Shape,
    shapes: Shapes,
    existence: Floats,
    *,
    radial_speeds_mps: Floats | None = None,
    whole_lengths_m: Floats | None = None,
    overhead: bool = False,
) -> list[Observation]:
    """Turns shapes measured from the viewpoint into observations in world, nearest first. Only outlines get heights."""
    distances_m = np.hypot(shapes.boxes[:, 0], shapes.boxes[:, 1]) - shapes.boxes[:, 2] / 2
    order = distances_m.argsort(kind="stable")[:MAX_OBSERVATIONS]
    boxes, vertices_m = shapes.boxes.take(order, axis=0), shapes.vertices_m + viewpoint.position_m
    boxes[:, :2] += viewpoint.position_m
    labels, starts = order.tolist(), shapes.starts.tolist()
    z_ranges_m: Iterable[tuple[float, float] | None] = repeat(None)
    if shape is Shape.OUTLINE:
        z_ranges_m = map(tuple, (shapes.z_range_m.take(order, axis=0) + viewpoint.height_m).tolist())
    speeds_mps: Iterable[float | None] = repeat(None)
    if radial_speeds_mps is not None:
        speeds_mps = [None if math.isnan(speed_mps) else speed_mps for speed_mps in radial_speeds_mps[order].tolist()]
    lengths_m = repeat(0.0) if whole_lengths_m is None else whole_lengths_m[order].tolist()
    rows = zip(labels, boxes, existence[order].tolist(), z_ranges_m, speeds_mps, lengths_m, strict=False)
    return [
        Observation(
            viewpoint, shape, box, vertices_m[starts[k] : starts[k + 1]], score, z_range_m, speed_mps, overhead,
            None, "", k, length_m,
        )
        for k, box, score, z_range_m, speed_mps, length_m in rows
    ]  # fmt: skip
