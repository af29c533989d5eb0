"""One frame's fused objects as a table of measurements, each with its covariance."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import limits
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.fusion.objects import stacked_boxes
from masthead.perception.measurements import Observation, Shape, Viewpoint
from masthead.perception.records import Rows, appended, new_rows
from masthead.perception.vectors import Vectors, as_vectors, ellipse, norm

# Kernels and NumPy are slow to take an enum.
OUTLINE, BOX, CLUSTER, WIDTH, POINT = map(int, Shape)

_MIN_RANGE_M = 0.5  # an object that surrounds the sensor has its centre at range 0, but its error is not 0
_HEADING_SIGMA_RAD = math.radians(0.1)  # from one scan to the next
_PERSISTENT_ERROR_FACTOR = 3.0  # The filter must not average away an error that lasts for many frames.
_TRAVEL_M, _TRAVEL_PER_M, _PERSISTENT_TRAVEL_SIGMAS = 0.5, 0.015, 10.0


class Measurement:
    """A record of one fused object. What it lacks is NaN."""

    position_m = 0j
    """The object's centre, as the filter is to take it. It starts as that of its box."""
    xx_m2 = xy_m2 = yy_m2 = 0.0
    """The covariance. It starts as the sensor's own, without the doubt about which part was detected."""
    lead_s = 0.0
    """The measurement's time minus the frame's. Negative for a late sample."""
    velocity_mps = complex(math.nan, math.nan)
    radial_speed_mps = math.nan
    from_radar_m = 0j
    """From the radar to the part whose Doppler it measured."""
    doppler_existence = 0.0

    center_m = 0j
    length_m = width_m = yaw_rad = 0.0
    bottom_m = top_m = math.nan
    whole_length_m = 0.0
    first_vertex = vertex_count = 0
    shape = POINT
    is_report = False
    existence = first_existence = 0.0
    """The second is that of the observation that gave its shape."""

    sensor = 0
    """The number of the sensor that gave its shape. The next three fields are that one's too."""
    sensor_m = 0j
    time_s = range_sigma_m = 0.0
    sensor_bits = 0
    newest_s = 0.0
    least_travel_m = 0.0
    """How far it must go for that to be more than its sensor's error."""


class SensorNumbers:
    """Numbers each sensor from 0 when it is first named. A set of sensors is then a bit for each."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._bits: dict[tuple[str, ...], int] = {}

    def number(self, name: str) -> int:
        if name not in self.names:
            assert len(self.names) < limits.MAX_SENSORS
            self.names.append(name)
        return self.names.index(name)

    def bits(self, names: tuple[str, ...]) -> int:
        if (bits := self._bits.get(names)) is None:
            bits = self._bits[names] = sum(1 << self.number(name) for name in names)
        return bits


class Objects:
    """An object is known by its index here. Joining some adds a new one."""

    def __init__(self, fused: Sequence[FusedObject], time_s: float, sensors: SensorNumbers) -> None:
        self.fused, self._time_s, self._sensors = list(fused), time_s, sensors
        self.rows, self.boxes, self.vertices_m = _tabulate(self.fused, time_s, sensors, 0)
        self._wholes: dict[tuple[int, ...], FusedObject] = {}
        self._indices: dict[FusedObject, int] = {}

    def wholes_of(self, groups: Sequence[Sequence[int]]) -> list[FusedObject]:
        """For each group, one object that holds all its pieces."""
        keys = list(map(tuple, groups))
        if new := [key for key in keys if key not in self._wholes]:
            self._wholes |= zip(new, joined([[self.fused[index] for index in key] for key in new]), strict=True)
        return [self._wholes[key] for key in keys]

    def join(self, groups: Sequence[Sequence[int]]) -> Ints:
        """The index of each group's whole, which is added to the table if it is new."""
        wholes = self.wholes_of(groups)
        self._indices |= {whole: pieces[0] for whole, pieces in zip(wholes, groups, strict=True) if len(pieces) == 1}
        if new := [whole for whole in wholes if whole not in self._indices]:
            rows, boxes, vertices_m = _tabulate(new, self._time_s, self._sensors, len(self.vertices_m))
            self._indices |= zip(new, itertools.count(len(self.fused)))
            self.fused, self.rows = self.fused + new, appended(self.rows, rows)
            self.boxes = np.concatenate([self.boxes, boxes])
            self.vertices_m = np.concatenate([self.vertices_m, vertices_m])
        return np.array([self._indices[whole] for whole in wholes], np.int64)


def centers_of(boxes: Floats) -> Floats:
    """Boxes of no size, at the centres of these."""
    centers = boxes.copy()
    centers[:, 2:] = 0
    return centers


def _tabulate(
    objects: list[FusedObject], time_s: float, sensors: SensorNumbers, first_vertex: int
) -> tuple[Rows, Floats, Vectors]:
    rows = new_rows(Measurement, len(objects))
    if not objects:
        return rows, np.empty((0, 5)), np.empty(0, np.complex128)
    view_numbers: dict[Viewpoint, int] = {}
    numbers: list[float] = []
    for index, fused in enumerate(objects):
        first, part, (bottom_m, top_m) = fused.parts[0], fused.doppler_part, fused.z_range_m or _NO_Z_RANGE
        view = view_numbers.setdefault(first.viewpoint, len(view_numbers))
        numbers += (
            view, first.shape, first.whole_length_m, len(fused.outline_m), fused.existence, first.existence,
            fused.newest_s, sensors.bits(fused.sensors), bottom_m, top_m,
        )  # fmt: skip
        numbers += _doppler_numbers(part) if part else _NO_DOPPLER
        if first.is_report:
            rows[index].is_report = True
            if first.velocity_mps is not None:
                rows[index].velocity_mps = complex(*first.velocity_mps.tolist())
    table = np.fromiter(numbers, np.float64, len(numbers)).reshape(len(objects), -1)
    views, boxes = np.array([_view_numbers(view, sensors) for view in view_numbers], np.float64), stacked_boxes(objects)
    _measure(rows, table, boxes, views, float(time_s), first_vertex)
    return rows, boxes, as_vectors(np.concatenate([fused.outline_m for fused in objects]))


# The columns of the objects' numbers, and of their viewpoints'.
_VIEW, _SHAPE, _WHOLE_LENGTH, _VERTICES, _EXISTENCE, _FIRST_EXISTENCE, _NEWEST, _BITS, _BOTTOM, _TOP = range(10)
_RADIAL_SPEED, _DOPPLER_EXISTENCE, _FROM_RADAR_X, _FROM_RADAR_Y = range(10, 14)
_SENSOR, _TIME, _X, _Y, _STATED_SIGMA, _RANGE_SIGMA, _BEARING_SIGMA, _CROSS_RANGE_SIGMA, _LEAST_TRAVEL = range(9)
_NO_Z_RANGE, _NO_DOPPLER = (math.nan, math.nan), (math.nan, 0.0, 0.0, 0.0)


def _doppler_numbers(part: Observation) -> tuple[float, ...]:
    box, radar_m = part.box, part.viewpoint.position_m
    return part.radial_speed_mps or 0.0, part.existence, box.item(0) - radar_m.item(0), box.item(1) - radar_m.item(1)


def _view_numbers(view: Viewpoint, sensors: SensorNumbers) -> tuple[float, ...]:
    persists = view.range_error_persists
    return (
        sensors.number(view.sensor),
        view.time_s,
        *view.position_m.tolist(),
        view.range_sigma_m,
        view.range_sigma_m * (_PERSISTENT_ERROR_FACTOR if persists else 1),
        math.hypot(view.bearing_sigma_rad, _HEADING_SIGMA_RAD),
        view.cross_range_sigma_m,
        _TRAVEL_M + view.range_sigma_m * (_PERSISTENT_TRAVEL_SIGMAS if persists else 1),
    )


@kernel_no_alloc
def _measure(rows: Rows, table: Floats, boxes: Floats, views: Floats, now: float, first_vertex: int) -> None:
    for k in range(len(rows)):
        seen: Measurement = rows[k]
        given, view = table[k], views[int(table[k, _VIEW])]
        seen.shape, seen.vertex_count, seen.sensor_bits = int(given[_SHAPE]), int(given[_VERTICES]), int(given[_BITS])
        seen.whole_length_m, seen.bottom_m, seen.top_m = given[_WHOLE_LENGTH], given[_BOTTOM], given[_TOP]
        seen.existence, seen.first_existence, seen.newest_s = given[_EXISTENCE], given[_FIRST_EXISTENCE], given[_NEWEST]
        seen.radial_speed_mps, seen.doppler_existence = given[_RADIAL_SPEED], given[_DOPPLER_EXISTENCE]
        seen.from_radar_m, seen.range_sigma_m = complex(given[_FROM_RADAR_X], given[_FROM_RADAR_Y]), view[_STATED_SIGMA]
        seen.center_m = seen.position_m = complex(boxes[k, 0], boxes[k, 1])
        seen.length_m, seen.width_m, seen.yaw_rad = boxes[k, 2], boxes[k, 3], boxes[k, 4]
        seen.sensor, seen.sensor_m, seen.time_s = int(view[_SENSOR]), complex(view[_X], view[_Y]), view[_TIME]
        seen.first_vertex, first_vertex = first_vertex, first_vertex + seen.vertex_count
        offset = seen.center_m - seen.sensor_m
        across = math.hypot(view[_BEARING_SIGMA] * max(norm(offset), _MIN_RANGE_M), view[_CROSS_RANGE_SIGMA])
        seen.xx_m2, seen.xy_m2, seen.yy_m2 = ellipse(view[_RANGE_SIGMA], across, math.atan2(offset.imag, offset.real))
        seen.lead_s, seen.least_travel_m = seen.time_s - now, view[_LEAST_TRAVEL] + _TRAVEL_PER_M * norm(offset)
