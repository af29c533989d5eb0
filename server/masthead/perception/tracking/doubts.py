"""What a target's surroundings say of it: that it is only an echo, or that its outline's travel is real."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Observation, Shape
from masthead.perception.motion import RecentScans
from masthead.perception.records import Rows
from masthead.perception.shapes import with_axes
from masthead.perception.tracking.boxes import ON_M, under_box, under_point
from masthead.perception.tracking.evidence import SPECK_M
from masthead.perception.tracking.lifecycle import Lifecycle, delay_confirmation
from masthead.perception.tracking.measuring import CLUSTER, POINT, WIDTH
from masthead.perception.tracking.outlines import Outline
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import LONG_M
from masthead.perception.tracking.visibility import is_cut_off

_LATELY_S = 0.45
_LONE_M, _STANDING_LONE_M = 8.0, 15.0  # from a still thing: at a new place, and where returns came from before
_LONE_PER_M = 0.25  # of a speck's range. Near a LiDAR, a shore's returns leave no wide gaps to hop over.
_TRAVEL_ERROR_SHARE = 0.33  # of its speed: how wrong the velocity of a cluster's outline can be
_GHOST_RADIUS_M = 0.7
_MAX_GHOST_AGE_S = 15.0  # an older target may be real, and must not stay tentative for ever


def lone_travellers(
    targets: Targets, detected: Ints, coverage: Sequence[Coverage], shadows: Rows, scans: RecentScans, time_s: float
) -> list[int]:
    """The rows of the detected targets whose whole outline travels, with nothing still near them.

    Beside a shore, a track can travel by hopping from one echo to the next, or as a gap in front of it slides. So
    it can as the field of view sweeps over a wall.
    """
    travels, speeds_mps = targets.evidence["travel_mps"] != 0, targets.summaries["speed_mps"]
    if not len(found := detected[travels[detected]]):
        return []
    is_recent = targets.lifecycles["last_hit_s"] > time_s - _LATELY_S
    is_still, boxes = (
        targets.lifecycles["is_confirmed"] & is_recent & ~travels & (speeds_mps == 0),
        with_axes(targets.boxes),
    )
    lone = []
    for row in found.tolist():
        seen = targets.details[row].observation
        if under_box(boxes, row, _lone_m(seen, stands=targets.evidence["stands"].item(row)), boxes, is_still) >= 0:
            continue
        if speeds_mps[row] or not (is_cut_off(seen, coverage, shadows) or _radar_denies(targets, row, scans)):
            lone.append(row)
    return lone


def _radar_denies(targets: Targets, row: int, scans: RecentScans) -> bool:
    """The other tracks on a wall that only a radar sees may be tentative, or may hop too. So this asks the returns."""
    seen, velocity_mps = targets.details[row].observation, targets.evidence["travel_mps"].item(row)
    if (trail := scans.trails.get(seen.viewpoint.sensor)) is None:
        return False
    length_m = min(targets.boxes.item(row, 2), LONG_M)  # A longer box may have grown by hopping.
    return _doppler_denies(seen, velocity_mps) or trail.denies_travel(seen, length_m, velocity_mps)


def _doppler_denies(seen: Observation, velocity_mps: complex) -> bool:
    """Whether a cluster's Doppler is nearer to rest than to this velocity, and clearly differs from it."""
    if seen.radial_speed_mps is None:
        return False
    outward = cmath.rect(1, cmath.phase(complex(*(seen.box[:2] - seen.viewpoint.position_m))))
    error_mps = abs((velocity_mps / outward).real - seen.radial_speed_mps)
    return error_mps > max(abs(seen.radial_speed_mps), _TRAVEL_ERROR_SHARE * abs(velocity_mps))


def _lone_m(seen: Observation, *, stands: bool) -> float:
    if stands or seen.shape is not Shape.OUTLINE or seen.box[2] > SPECK_M:
        return _STANDING_LONE_M if stands else _LONE_M
    return min(_LONE_M, _LONE_PER_M * math.dist(seen.box[:2].tolist(), seen.viewpoint.position_m.tolist()))


def hold_back_echoes(targets: Targets, time_s: float, confirming_score: float) -> None:
    """Delays the confirmation of the tentative targets that are probably echoes of confirmed ones.

    A multipath ghost is on a confirmed target's bearing at twice its range. Only one sensor detects it, as a weak
    cluster or as a plot with no shape. An extra cluster is a radar's or a camera's, and lies on a confirmed hull.
    """
    records, flags = (targets.lifecycles, targets.outlines, targets.summaries), np.empty((2, len(targets)), np.bool_)
    _hold_back(*records, targets.boxes, time_s, float(confirming_score), flags[0], flags[1])


@kernel_no_alloc
def _hold_back(
    lifecycles: Rows,
    outlines: Rows,
    summaries: Rows,
    boxes: Floats,
    now: float,
    confirming_score: float,
    may_reflect: Flags,
    is_hull: Flags,
) -> None:
    for row in range(len(lifecycles)):
        may_reflect[row] = lifecycles[row].is_confirmed & summaries[row].is_slender
        is_hull[row] = lifecycles[row].is_confirmed & summaries[row].is_hull
    for row in range(len(lifecycles)):
        life: Lifecycle = lifecycles[row]
        outline: Outline = outlines[row]
        if life.is_confirmed:
            continue
        center, is_echo = complex(boxes[row, 0], boxes[row, 1]), False
        is_faint = (outline.shape == CLUSTER) & life.is_weak | (outline.shape == POINT)
        has_one_sensor = life.sensor_bits & (life.sensor_bits - 1) == 0
        if is_faint & has_one_sensor & (now - life.created_s < _MAX_GHOST_AGE_S):
            halfway, reach = 0.5 * (center + outline.sensor_m), _GHOST_RADIUS_M + outline.range_sigma_m
            is_echo = under_point(halfway, reach, boxes, may_reflect) >= 0
        if (outline.shape == CLUSTER) | (outline.shape == WIDTH):
            is_echo |= under_point(center, ON_M, boxes, is_hull) >= 0
        if is_echo:
            delay_confirmation(life, confirming_score)
