"""Changes targets: starts them, updates them with their objects, and merges them."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from masthead.geometry import Flags, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import SHORE_LENGTH_M
from masthead.perception.motion import RecentScans
from masthead.perception.records import Rows
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.costs import doppler_disagrees
from masthead.perception.tracking.ends import MovingHull
from masthead.perception.tracking.evidence import STILL_AFTER_S, accept_end, weigh_evidence
from masthead.perception.tracking.extent import (
    Extent,
    add_spread,
    align,
    corner_m,
    corners_m,
    cover,
    fit_outline,
    is_slender,
    reset_extent,
    size_m,
    span,
)
from masthead.perception.tracking.filter import Filter, update
from masthead.perception.tracking.lifecycle import LOST, Lifecycle, record_hits
from masthead.perception.tracking.measuring import BOX, CLUSTER, OUTLINE, Measurement, Objects, SensorNumbers
from masthead.perception.tracking.outlines import Outline
from masthead.perception.tracking.targets import Details, Summary, Targets
from masthead.perception.tracking.vessel_limits import LONG_M, TRACK_BEAM_M, max_beam_m
from masthead.perception.vectors import Vectors, as_vectors

_SHAPE_MEMORY_S = 2.0
_RESET_SHARE, _SCRAP_SHARE = 0.7, 0.25
_RESET_REST_PROBABILITY = 0.2
_OUTLINE_SIGMA_M = 0.1
_FIRST_SHARE, _COARSE_SHARE = 0.1, 0.25  # of its size: the error of a new target's centre, and of a radar's few returns


class Updater:
    """Gives objects to targets."""

    def __init__(self, targets: Targets, scans: RecentScans, sensors: SensorNumbers, confirming_score: float) -> None:
        self._targets, self._scans, self._sensors, self._confirming_score = targets, scans, sensors, confirming_score

    def start(self, objects: Objects, indices: Ints, ids: Iterator[int], time_s: float) -> Ints:
        """Starts a target from each object, and returns their rows."""
        targets, measured = self._targets, objects.rows.take(indices)
        rows = targets.add([Details(objects.fused[index].parts[0]) for index in indices.tolist()])
        targets.lifecycles["id"][rows], targets.lifecycles["created_s"][rows] = [next(ids) for _ in rows], time_s
        room = self._make_room(measured)
        _start(
            targets.filters, targets.extents, targets.outlines, rows, measured, objects.vertices_m, targets.vertices_m,
            room, time_s,
        )  # fmt: skip
        update(targets.filters, rows, measured)
        self._record(rows, objects, indices, measured, time_s)
        return rows

    def hit(self, pairs: Pairs, objects: Objects, shadows: Rows, is_shared: Flags, time_s: float) -> None:
        """A shared object contains another target too."""
        targets, (rows, indices), measured = self._targets, pairs, objects.rows.take(pairs.indices)
        centred = objects.rows.take(indices)
        records = targets.filters, targets.extents, targets.outlines, targets.summaries, rows
        stands, is_renewed = targets.evidence["stands"][rows], np.zeros(len(rows), np.bool_)
        align(targets.extents, targets.filters, rows, measured, is_shared)
        _find_centers(*records, centred, objects.vertices_m, is_shared, stands, shadows, self._scans.own_mps, time_s)
        update(targets.filters, rows, centred)
        room = self._make_room(measured)
        _renew_outlines(
            *records, measured, objects.vertices_m, is_shared, stands, targets.vertices_m, room, time_s, is_renewed
        )
        for row, index in zip(rows[is_renewed].tolist(), indices[is_renewed].tolist(), strict=True):
            targets.details[row].observation = objects.fused[index].parts[0]
        self._record(rows, objects, indices, measured, time_s)

    def _make_room(self, measured: Rows) -> int:
        """Adds room for an outline or a box from each measurement. Returns where that room begins."""
        used_m, count = self._targets.vertices_m, sum(measured["vertex_count"].tolist()) + 4 * len(measured)
        self._targets.vertices_m = np.concatenate([used_m, np.zeros(count, np.complex128)])
        return len(used_m)

    def _record(self, rows: Ints, objects: Objects, indices: Ints, measured: Rows, time_s: float) -> None:
        targets, kept_bits = self._targets, np.empty(len(rows), np.int64)
        record_hits(targets.lifecycles, rows, measured, time_s, self._confirming_score, kept_bits)
        for row, index, kept in zip(rows.tolist(), indices.tolist(), kept_bits.tolist(), strict=True):
            fused = objects.fused[index]
            for recognition in fused.recognitions:
                targets.vote(row, recognition.label, recognition.score)
            if name := fused.parts[0].name:
                targets.details[row].name = name
            if kept >= 0:
                names = [name for name in targets.details[row].sensors if kept >> self._sensors.number(name) & 1]
                targets.details[row].sensors = tuple(dict.fromkeys([*names, *fused.sensors]))
        weigh_evidence(targets, rows, objects, indices, self._scans, time_s)
        targets.summarize()


def follow_end(targets: Targets, row: int, hull: MovingHull, objects: Objects, time_s: float) -> None:
    """Gives a target the velocity of a hull's end. A target that was only a part of that hull takes its size too."""
    ekf: Filter = targets.filters[row]
    outline_m = as_vectors(np.concatenate([objects.fused[index].outline_m for index in hull.parts]))
    whole, middle_m = targets.extents.take([row])[0], outline_m.mean()
    reset_extent(whole, 0.0, 0.0, cmath.phase(hull.velocity_mps))
    middle_m += cover(whole, outline_m - middle_m)
    has_travelled = time_s - targets.evidence["travelled_s"][row] < STILL_AFTER_S
    if not has_travelled or size_m(whole)[0] > 2 * size_m(targets.extents[row])[0]:
        targets.set_outline(row, targets.outline_m(row) + ekf.position_m - middle_m)
        targets.outlines["is_from_returns"][row], targets.outlines["placed_m"][row] = True, middle_m
        targets.extents[row], ekf.position_m = whole, middle_m
    accept_end(targets.evidence[row], ekf, hull.velocity_mps, time_s)


def absorb(targets: Targets, row: int, other_row: int, *, grow: bool) -> None:
    """Merges the other target into this one, keeping the ID that the planner has known for longer."""
    life: Lifecycle = targets.lifecycles[row]
    other: Lifecycle = targets.lifecycles[other_row]
    if other.is_confirmed and (not life.is_confirmed or other.created_s < life.created_s):
        life.id, life.created_s, life.is_confirmed = other.id, other.created_s, True
    other.state = LOST
    targets.details[row].name = targets.details[row].name or targets.details[other_row].name
    for label, score in targets.details[other_row].votes.items():
        targets.vote(row, label, score)
    if grow:
        extent, positions_m = targets.extents[row], targets.filters["position_m"]
        shift_m = cover(extent, corners_m(targets.extents[other_row]) + positions_m[other_row] - positions_m[row])
        positions_m[row] += shift_m
        targets.set_outline(row, corners_m(extent) if is_slender(*size_m(extent)) else targets.outline_m(row) - shift_m)


@kernel_no_alloc
def _take_returns(
    outline: Outline, seen: Measurement, vertices: Vectors, origin: complex, kept: Vectors, at: int
) -> int:
    """Makes the measurement's outline the target's, in `kept` from index `at`. Returns the next free index."""
    for vertex in range(seen.vertex_count):
        kept[at + vertex] = vertices[seen.first_vertex + vertex] - origin
    outline.first_vertex, outline.vertex_count = at, seen.vertex_count
    outline.is_from_returns, outline.placed_m = True, origin
    return at + seen.vertex_count


@kernel_no_alloc
def _note_source(outline: Outline, seen: Measurement) -> None:
    outline.shape, outline.whole_length_m = seen.shape, seen.whole_length_m
    outline.sensor_m, outline.range_sigma_m = seen.sensor_m, seen.range_sigma_m


@kernel_no_alloc
def _start(
    filters: Rows,
    extents: Rows,
    outlines: Rows,
    rows: Ints,
    measured: Rows,
    vertices: Vectors,
    kept: Vectors,
    room: int,
    now: float,
) -> None:
    for k in range(len(rows)):
        outline: Outline = outlines[rows[k]]
        seen: Measurement = measured[k]
        filters[rows[k]].position_m = seen.center_m
        reset_extent(extents[rows[k]], seen.length_m, seen.width_m, seen.yaw_rad)
        add_spread(seen, extents[rows[k]], _FIRST_SHARE)
        room = _take_returns(outline, seen, vertices, seen.center_m, kept, room)
        outline.is_from_returns = seen.shape == OUTLINE
        _note_source(outline, seen)
        outline.last_traced_s = now if seen.shape == OUTLINE else -math.inf


@kernel_no_alloc
def _find_centers(
    filters: Rows,
    extents: Rows,
    outlines: Rows,
    summaries: Rows,
    rows: Ints,
    measured: Rows,
    vertices: Vectors,
    is_shared: Flags,
    stands: Flags,
    shadows: Rows,
    own: complex,
    now: float,
) -> None:
    """Makes each measurement one of its target's centre, and updates the target's box from a LiDAR's outline."""
    for k in range(len(rows)):
        ekf: Filter = filters[rows[k]]
        extent: Extent = extents[rows[k]]
        outline: Outline = outlines[rows[k]]
        seen: Measurement = measured[k]
        if doppler_disagrees(ekf, seen):  # Such a Doppler is from nearby clutter, or from a flag.
            seen.radial_speed_mps = math.nan
        if seen.shape != OUTLINE:
            add_spread(seen, extent, _COARSE_SHARE * (seen.shape != BOX))  # A box's centre is reported.
            continue
        is_first, outline.last_traced_s = outline.last_traced_s == -math.inf, now
        # The first outline replaces a radar's much coarser size and centre. A thing that stands is what is seen of it.
        if is_first | stands[k]:
            outline.longest_m = 0.0 if is_first else max(outline.longest_m, size_m(extent)[0])
            seen.position_m = ekf.position_m + seen.lead_s * ekf.velocity_mps
            seen.xx_m2 += _OUTLINE_SIGMA_M * _OUTLINE_SIGMA_M
            seen.yy_m2 += _OUTLINE_SIGMA_M * _OUTLINE_SIGMA_M
        else:
            for scan in range(len(shadows)):
                if shadows[scan].sensor == seen.sensor:
                    fit_outline(extent, ekf, seen, vertices, shadows[scan], own, is_shared[k])
            # A shore has no fixed size, so its box is reset to the part that is in view.
            length, may_rest = size_m(extent)[0], summaries[rows[k]].rest_probability > _RESET_REST_PROBABILITY
            if not ((length > SHORE_LENGTH_M) & (seen.length_m < _RESET_SHARE * length) & may_rest):
                continue
        reset_extent(extent, seen.length_m, seen.width_m, seen.yaw_rad)
        ekf.position_m, seen.position_m = ekf.position_m + seen.center_m - seen.position_m, seen.center_m


@kernel_no_alloc
def _renew_outlines(
    filters: Rows,
    extents: Rows,
    outlines: Rows,
    summaries: Rows,
    rows: Ints,
    measured: Rows,
    vertices: Vectors,
    is_shared: Flags,
    stands: Flags,
    kept: Vectors,
    room: int,
    now: float,
    is_renewed: Flags,
) -> None:
    """Gives each target its measurement's outline, or its own box, or leaves it the outline that it has."""
    for k in range(len(rows)):
        ekf: Filter = filters[rows[k]]
        extent: Extent = extents[rows[k]]
        outline: Outline = outlines[rows[k]]
        target: Summary = summaries[rows[k]]
        seen: Measurement = measured[k]
        center, (length, width) = ekf.position_m + seen.lead_s * ekf.velocity_mps, size_m(extent)
        # A vessel under way keeps its outline through a scan that shows only a scrap of it.
        is_scrap = target.may_move & (ekf.velocity_mps != 0) & (seen.length_m < _SCRAP_SHARE * length)
        is_partial = (is_shared[k] | is_scrap) & is_slender(length, width)
        takes_returns = (seen.shape == OUTLINE) & (stands[k] | (not is_partial))
        if not takes_returns:
            if now - outline.last_traced_s <= _SHAPE_MEMORY_S:
                continue
            if seen.shape == BOX:
                reset_extent(extent, seen.length_m, seen.width_m, seen.yaw_rad)
            else:
                span(extent, seen, vertices, center)
            # A box round all that a radar has seen of a shore, or of its corner, would reach far over the water.
            length, width = size_m(extent)
            is_large = (length > LONG_M) | (width > max_beam_m(length, TRACK_BEAM_M))
            takes_returns = (seen.shape == CLUSTER) & is_large & (not target.may_move)
            center = seen.center_m
        if takes_returns:
            room = _take_returns(outline, seen, vertices, center, kept, room)
        else:
            for corner in range(4):
                kept[room + corner] = corner_m(extent, corner)
            outline.first_vertex, outline.vertex_count, outline.is_from_returns, room = room, 4, False, room + 4
        _note_source(outline, seen)
        is_renewed[k] = True
