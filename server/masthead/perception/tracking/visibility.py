"""Whether a sensor had a clear view of a place: within its field of view, and in no shadow."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Observation, Shape
from masthead.perception.records import Rows
from masthead.perception.tracking.shadows import are_hidden
from masthead.perception.tracking.targets import Targets
from masthead.perception.vectors import Vectors, as_vectors

_EDGE_RAD = math.radians(5)


def find_misses(targets: Targets, rows: Ints, coverage: Sequence[Coverage], sensors: list[int], shadows: Rows) -> Flags:
    """(scans, rows): whether each scan, which did not have that target, counts as a miss. `sensors` are the scans'.

    Only a sensor that has detected the target before can miss it. A tentative target counts as missed even when it is
    hidden.
    """
    places_m, is_tentative = targets.filters["position_m"][rows], ~targets.lifecycles["is_confirmed"][rows]
    is_clear = ~are_hidden(shadows, places_m, targets.summaries["length_m"][rows] / 2)
    is_missed: Flags = targets.lifecycles["sensor_bits"][rows] >> np.array(sensors)[:, None] & 1 != 0
    for scan, by_scan in zip(coverage, is_missed, strict=True):
        in_view = is_clear
        if scan.sector.half_width_rad and by_scan.any():
            turns_rad, ranges_m = _from_middle(scan, places_m)
            in_view = is_clear & (turns_rad <= scan.sector.half_width_rad) & (ranges_m <= scan.sector.max_range_m)
        by_scan &= is_tentative | in_view
    return is_missed


def is_cut_off(seen: Observation, coverage: Sequence[Coverage], shadows: Rows) -> bool:
    """Whether a shadow, or the edge of a LiDAR's view, may be what ends this outline."""
    outline_m = as_vectors(seen.outline_m).copy()
    is_at_edge = seen.shape is Shape.OUTLINE and any(
        _from_middle(scan, outline_m)[0].max() > scan.sector.half_width_rad - _EDGE_RAD
        for scan in coverage
        if scan.sensor == seen.viewpoint.sensor and 0 < scan.sector.half_width_rad < math.pi - _EDGE_RAD
    )
    return is_at_edge or bool(are_hidden(shadows, outline_m, np.zeros(len(outline_m))).any())


def _from_middle(scan: Coverage, places_m: Vectors) -> tuple[Floats, Floats]:
    """Each place's angle to either side of the middle of the view, and its range."""
    offsets_m = (places_m - complex(*scan.position_m.tolist())) * cmath.rect(1, -scan.sector.middle_rad)
    return np.abs(np.arctan2(offsets_m.imag, offsets_m.real)), np.abs(offsets_m)
