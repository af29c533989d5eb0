"""What a target's surroundings say of it: that it is only an echo, or that its outline's travel is real."""

import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Ints
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Observation, Shape
from masthead.perception.records import Rows
from masthead.perception.tracking.evidence import SPECK_M
from masthead.perception.tracking.measuring import CLUSTER, POINT, WIDTH, centers_of
from masthead.perception.tracking.merging import ON_M, find_under
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.visibility import is_cut_off

_LATELY_S = 0.45
_LONE_M, _STANDING_LONE_M = 8.0, 15.0  # from a still thing: at a new place, and where returns came from before
_LONE_PER_M = 0.25  # of a speck's range. Near a LiDAR, a shore's returns leave no wide gaps to hop over.
_GHOST_RADIUS_M = 0.7
_MAX_GHOST_AGE_S = 15.0  # an older target may be real, and must not stay tentative for ever


def lone_travellers(
    targets: Targets, detected: Ints, coverage: Sequence[Coverage], shadows: Rows, time_s: float
) -> list[int]:
    """The rows of the detected targets whose whole outline travels, with nothing still near them.

    Beside a shore, a track can travel by hopping from one echo to the next, or as a gap in front of it slides. So
    it can as the field of view sweeps over a wall.
    """
    travels, speeds_mps = targets.evidence["travel_mps"] != 0, targets.summaries["speed_mps"]
    if not len(found := detected[travels[detected]]):
        return []
    is_still = targets.lifecycles["is_confirmed"] & ~travels & (speeds_mps == 0)
    still = (is_still & (targets.lifecycles["last_hit_s"] > time_s - _LATELY_S)).nonzero()[0]
    lone_m = [
        _lone_m(targets.details[row].observation, stands=targets.evidence["stands"][row]) for row in found.tolist()
    ]
    lone = found[find_under(targets.boxes[found], np.array(lone_m), targets.boxes, still) < 0].tolist()
    return [
        row for row in lone if speeds_mps[row] or not is_cut_off(targets.details[row].observation, coverage, shadows)
    ]


def _lone_m(seen: Observation, *, stands: bool) -> float:
    if stands or seen.shape is not Shape.OUTLINE or seen.box[2] > SPECK_M:
        return _STANDING_LONE_M if stands else _LONE_M
    return min(_LONE_M, _LONE_PER_M * math.dist(seen.box[:2].tolist(), seen.viewpoint.position_m.tolist()))


def ghosts(targets: Targets, new: Ints, time_s: float) -> Ints:
    """Those of the tentative targets that are probably multipath echoes.

    Such a target is on a confirmed target's bearing at twice its range. Only one sensor detects it, as a weak cluster
    or as a plot with no shape.
    """
    lifecycles, shapes = targets.lifecycles.take(new), targets.outlines["shape"][new]
    is_faint = ((shapes == CLUSTER) & lifecycles["is_weak"]) | (shapes == POINT)
    is_faint &= time_s - lifecycles["created_s"] < _MAX_GHOST_AGE_S
    has_one_sensor = lifecycles["sensor_bits"] & (lifecycles["sensor_bits"] - 1) == 0
    new = new.compress(is_faint & has_one_sensor)
    if not len(new):
        return new
    views = [targets.details[row].observation.viewpoint for row in new.tolist()]
    halfway = centers_of(targets.boxes[new])
    halfway[:, :2] = (halfway[:, :2] + [view.position_m for view in views]) / 2
    reach_m = np.array([_GHOST_RADIUS_M + view.range_sigma_m for view in views])
    known = (targets.lifecycles["is_confirmed"] & targets.summaries["is_slender"]).nonzero()[0]
    return new.compress(find_under(halfway, reach_m, targets.boxes, known) >= 0)


def extra_clusters(targets: Targets, new: Ints) -> Ints:
    """Those of the tentative targets that are a radar's or a camera's, and lie on a confirmed hull."""
    shapes = targets.outlines["shape"][new]
    new = new.compress((shapes == CLUSTER) | (shapes == WIDTH))
    hulls = (targets.lifecycles["is_confirmed"] & targets.summaries["is_hull"]).nonzero()[0]
    return new.compress(find_under(centers_of(targets.boxes.take(new, axis=0)), ON_M, targets.boxes, hulls) >= 0)
