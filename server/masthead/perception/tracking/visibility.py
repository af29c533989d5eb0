"""Whether a sensor had a clear view of a place: within its field of view, and in no shadow."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Observation, Shape
from masthead.perception.records import Rows
from masthead.perception.tracking.lifecycle import Lifecycle, record_miss
from masthead.perception.tracking.measuring import SensorNumbers
from masthead.perception.tracking.shadows import are_hidden
from masthead.perception.tracking.targets import Targets
from masthead.perception.vectors import Vectors, as_vectors, cross, dot, norm, unit

_EDGE_RAD = math.radians(5)
_SENSOR, _X, _Y, _MIDDLE, _HALF_WIDTH, _MAX_RANGE = range(6)


def record_misses(
    targets: Targets, rows: Ints, coverage: Sequence[Coverage], sensors: SensorNumbers, shadows: Rows
) -> None:
    """Counts each scan against those targets, which it did not have, if it had a clear view of them.

    Only a sensor that has detected the target before can miss it. A tentative target counts as missed even when it is
    hidden.
    """
    places_m = targets.filters["position_m"][rows]
    is_hidden = are_hidden(shadows, places_m, targets.summaries["length_m"][rows] / 2)
    views = np.array([_view_numbers(scan, sensors) for scan in coverage], np.float64)
    _count_misses(targets.lifecycles, rows, places_m, is_hidden, views)


def is_cut_off(seen: Observation, coverage: Sequence[Coverage], shadows: Rows) -> bool:
    """Whether a shadow, or the edge of a LiDAR's view, may be what ends this outline."""
    outline_m = as_vectors(seen.outline_m).copy()
    is_at_edge = seen.shape is Shape.OUTLINE and any(
        _turns_rad(scan, outline_m).max() > scan.sector.half_width_rad - _EDGE_RAD
        for scan in coverage
        if scan.sensor == seen.viewpoint.sensor and 0 < scan.sector.half_width_rad < math.pi - _EDGE_RAD
    )
    return is_at_edge or bool(are_hidden(shadows, outline_m, np.zeros(len(outline_m))).any())


def _turns_rad(scan: Coverage, places_m: Vectors) -> Floats:
    """Each place's angle to either side of the middle of the view."""
    offsets_m = (places_m - complex(*scan.position_m.tolist())) * cmath.rect(1, -scan.sector.middle_rad)
    return np.abs(np.arctan2(offsets_m.imag, offsets_m.real))


def _view_numbers(scan: Coverage, sensors: SensorNumbers) -> tuple[float, ...]:
    sector = scan.sector
    return (
        sensors.number(scan.sensor),
        *scan.position_m.tolist(),
        sector.middle_rad,
        sector.half_width_rad,
        sector.max_range_m,
    )


@kernel_no_alloc
def _count_misses(lifecycles: Rows, rows: Ints, places: Vectors, is_hidden: Flags, views: Floats) -> None:
    for k in range(len(rows)):
        life: Lifecycle = lifecycles[rows[k]]
        misses = 0
        for scan in range(len(views)):
            view = views[scan]
            sensor, offset, middle = int(view[_SENSOR]), places[k] - complex(view[_X], view[_Y]), unit(view[_MIDDLE])
            turn = abs(math.atan2(cross(middle, offset), dot(middle, offset)))
            in_view = (view[_HALF_WIDTH] == 0) | (turn <= view[_HALF_WIDTH]) & (norm(offset) <= view[_MAX_RANGE])
            if life.sensor_bits >> sensor & 1 and (not life.is_confirmed or (in_view and not is_hidden[k])):
                life.missed_scans[sensor] += 1
                misses += 1
        if misses:
            record_miss(life)
