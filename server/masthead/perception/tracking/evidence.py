"""Decides whether each target moves. A centre that slides as the view changes is no evidence.

A target's filter is held at rest while it stands, and is started again when it is shown to move.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Bytes, Flags, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.motion import DECK_M, OVERHEAD_M, Columns, RecentScans, ScanHistory, may_be_fading
from masthead.perception.records import Rows
from masthead.perception.tracking.filter import Filter, rest_probability, set_velocity
from masthead.perception.tracking.measuring import CLUSTER, WIDTH, Measurement, Objects
from masthead.perception.tracking.targets import Evidence, Targets
from masthead.perception.tracking.travel import add_outlines
from masthead.perception.vectors import Vectors, norm

SPECK_M = 0.7
STILL_AFTER_S = 1.0

_LAG_S = 1.2  # How far back an object is compared with itself.
# Evidence fades by the scan, so that a slow sensor can prove as much as a fast one. Each scan with evidence adds 1, so
# three in a row are proof.
_PROOF, _FADING = 2.2, 0.84
_STANDS_FOR_S = 2.0
_RETRY_S, _RECHECK_S = 0.15, 0.45
_DOPPLER_MPS, _DOPPLER_SHARE = 0.35, 0.05  # above a radar's step, and what its bearing error makes of own speed
_GHOST_EXISTENCE = 0.1
_SURELY_MOVING, _SURELY_STILL = 0.1, 0.9  # probabilities of rest
_HOP_M = 4.0  # What stands is mostly where it was. If it seems to have gone this much further, it has hopped.
_END_SIGMA_SHARE, _SAME_WAY_SHARE = 0.07, 0.6
_REST_SIGMA_MPS, _STARTING_SIGMA_MPS, _DOPPLER_SIGMA_MPS = 0.04, 0.4, 1.0
_MATCHED_SIGMA_MPS, _MATCHED_SIGMA_PER_S = 0.15, 0.01  # Returns lie further apart with range.

_Returns = tuple[ScanHistory, Columns]


def weigh_evidence(
    targets: Targets, rows: Ints, objects: Objects, indices: Ints, scans: RecentScans, time_s: float
) -> None:
    """Weighs the object at each index for the target in its row. Call it after the filters have taken the objects."""
    measured, has_returns, returns = objects.rows.take(indices), np.zeros(len(rows), np.bool_), []
    if scans.is_anchored:
        returns = [scans.returns_of(objects.fused[index].parts) for index in indices.tolist()]
        has_returns[:] = [each is not None for each in returns]
        _weigh_returns(targets, rows.tolist(), returns, time_s)
    _weigh_doppler(
        targets.evidence, targets.filters, rows, measured, has_returns, scans.is_anchored, abs(scans.own_mps), time_s
    )
    if len(asked := (~targets.evidence["is_exempt"][rows]).nonzero()[0]):
        add_outlines(targets.travels, rows[asked], measured.take(asked), objects.vertices_m, scans.scatter_m)
        for k in asked[targets.travels["is_whole"][rows[asked]]].tolist():
            _weigh_travel(targets, rows.item(k), measured[k], objects.vertices_m, returns[k], scans.own_mps, time_s)
    _hold_or_release(targets.evidence, targets.filters, rows, time_s)


def accept_travel(evidence: Evidence, ekf: Filter, time_s: float) -> None:
    """Takes `travel_mps` for proof. The caller has ruled out what else could make an outline travel."""
    velocity_mps = evidence.travel_mps
    if not evidence.is_proven and abs(velocity_mps - ekf.velocity_mps) > abs(velocity_mps) / 3:
        set_velocity(ekf, velocity_mps, _MATCHED_SIGMA_MPS + abs(velocity_mps) / 4)
    evidence.is_proven, evidence.stands, evidence.travelled_s = True, False, time_s


def accept_end(evidence: Evidence, ekf: Filter, velocity_mps: complex, time_s: float) -> None:
    """One sharp end gives a long hull's velocity better than its box does, whose other end may be out of view."""
    filtered_mps, sigma_mps = ekf.velocity_mps, _END_SIGMA_SHARE * abs(velocity_mps)
    is_eastward = abs(velocity_mps.real) > abs(velocity_mps.imag)  # The end is measured along one of world's axes.
    share = filtered_mps.real / velocity_mps.real if is_eastward else filtered_mps.imag / velocity_mps.imag
    if not evidence.is_proven or share < _SAME_WAY_SHARE:
        set_velocity(ekf, velocity_mps, sigma_mps)
    elif abs(share - 1) > 2 * _END_SIGMA_SHARE:  # The hull's side gives its course, also in a turn.
        set_velocity(ekf, filtered_mps / share, sigma_mps)
    evidence.is_proven, evidence.stands, evidence.travelled_s, evidence.tried_s = True, False, time_s, time_s


def _weigh_returns(targets: Targets, rows: list[int], returns: Sequence[_Returns | None], time_s: float) -> None:
    """Compares each target's returns with those that the same LiDAR had of it a while ago."""
    by_history: dict[ScanHistory, dict[int, deque[Columns]]] = defaultdict(dict)
    for row, found in zip(rows, returns, strict=True):
        if found:
            history, newest = found
            recent = by_history[history][row] = targets.details[row].recent_returns[history]
            while recent and not (newest.time_s - recent[0].time_s < _LAG_S and history.holds(recent[0])):
                recent.popleft()
            recent.append(newest)
    evidence = targets.evidence
    for history, recents in by_history.items():
        some, changes = np.array(list(recents)), history.compare(list(recents.values()))
        is_due = np.empty(len(some), np.bool_)
        _weigh_changes(evidence, some, changes.is_seen_to_move, changes.stands, time_s, is_due)
        for k in is_due.nonzero()[0].tolist():
            row = some.item(k)
            _try_velocity(evidence[row], targets.filters[row], history, recents[row], changes.states_of(k))


def _try_velocity(
    evidence: Evidence, ekf: Filter, history: ScanHistory, recent: Sequence[Columns], states: Bytes
) -> None:
    guess_mps = complex(ekf.velocity_mps)
    if evidence.is_proven:  # It may have passed to another object.
        evidence.is_proven = not history.fits_rest(recent, states, guess_mps)
    elif (velocity_mps := history.velocity(recent, states, guess_mps)) is not None:
        evidence.is_proven = True
        # A filter that has followed it all along knows its velocity better.
        if abs(velocity_mps - guess_mps) > (0.0 if evidence.stands else abs(guess_mps)):
            set_velocity(ekf, velocity_mps, _MATCHED_SIGMA_MPS + _MATCHED_SIGMA_PER_S * history.range_m(recent[-1]))


def _weigh_travel(
    targets: Targets,
    row: int,
    seen: Measurement,
    vertices_m: Vectors,
    returns: _Returns | None,
    own_mps: complex,
    time_s: float,
) -> None:
    """For a target whose whole outline seems to travel."""
    evidence: Evidence = targets.evidence[row]
    velocity_mps, length_m, history = targets.travels["velocity_mps"].item(row), seen.length_m, returns and returns[0]
    # A scan line slides over a pontoon and under a bridge.
    if history and history.has_rows and length_m > SPECK_M and (seen.top_m < DECK_M or seen.bottom_m > OVERHEAD_M):
        return
    if evidence.stands and abs(velocity_mps) * _STANDS_FOR_S > length_m + _HOP_M:
        return
    places_m = vertices_m[seen.first_vertex :][: seen.vertex_count] - seen.sensor_m
    if may_be_fading(places_m, velocity_mps, own_mps, history.sure_range_m if history else 0.0):
        return
    has_entered = returns is not None and (evidence.is_proven or returns[0].has_entered(returns[1], velocity_mps))
    evidence.travel_mps, evidence.entries_weight = velocity_mps, _FADING * evidence.entries_weight + has_entered
    if has_entered and evidence.entries_weight >= _PROOF:
        accept_travel(evidence, targets.filters[row], time_s)


@kernel_no_alloc
def _weigh_changes(evidences: Rows, rows: Ints, moves: Flags, stands: Flags, now: float, is_due: Flags) -> None:
    """Marks the targets whose velocity is due to be tried."""
    for k in range(len(rows)):
        evidence: Evidence = evidences[rows[k]]
        evidence.returns_weight = _FADING * evidence.returns_weight + moves[k]
        evidence.stood_s, evidence.shown_s = now if stands[k] else -math.inf, now if moves[k] else evidence.shown_s
        waited, has_proof = now - evidence.tried_s, moves[k] & (evidence.returns_weight >= _PROOF)
        is_due[k] = waited > _RECHECK_S if evidence.is_proven else has_proof & (waited > _RETRY_S)
        if is_due[k]:
            evidence.tried_s = now


@kernel_no_alloc
def _weigh_doppler(
    evidences: Rows,
    filters: Rows,
    rows: Ints,
    measured: Rows,
    has_returns: Flags,
    is_anchored: bool,
    own_speed: float,
    now: float,
) -> None:
    """Decides which targets are exempt from showing evidence, and weighs the Doppler of the others."""
    for k in range(len(rows)):
        evidence: Evidence = evidences[rows[k]]
        seen: Measurement = measured[k]
        # An outside system has judged its contacts. With no position, nothing tells what is at rest.
        is_contact = not (has_returns[k] or seen.shape == CLUSTER or seen.shape == WIDTH)
        is_judged = is_contact and (seen.is_report or now - evidence.stood_s > _STANDS_FOR_S)
        evidence.is_exempt, evidence.travel_mps = is_judged or not is_anchored, 0j
        if evidence.is_exempt:
            evidence.is_proven = is_anchored and rest_probability(filters[rows[k]]) < _SURELY_MOVING
            evidence.stood_s = -math.inf
        elif seen.doppler_existence < _GHOST_EXISTENCE:
            continue
        elif abs(seen.radial_speed_mps) < _DOPPLER_MPS + _DOPPLER_SHARE * own_speed:
            evidence.doppler_weight = 0.0
        else:
            evidence.doppler_weight, evidence.shown_s = _FADING * evidence.doppler_weight + 1, now
            if evidence.doppler_weight >= _PROOF and evidence.stands and not evidence.is_proven:
                velocity = seen.radial_speed_mps / (norm(seen.from_radar_m) + 0.1) * seen.from_radar_m
                set_velocity(filters[rows[k]], velocity, _DOPPLER_SIGMA_MPS)
            evidence.is_proven |= evidence.doppler_weight >= _PROOF


@kernel_no_alloc
def _hold_or_release(evidences: Rows, filters: Rows, rows: Ints, now: float) -> None:
    for row in rows:
        evidence: Evidence = evidences[row]
        has_stood = now - evidence.stood_s < _STANDS_FOR_S
        if evidence.is_proven and now - max(evidence.shown_s, evidence.travelled_s) > STILL_AFTER_S:
            evidence.is_proven = not has_stood and rest_probability(filters[row]) < _SURELY_STILL
        may_move = evidence.is_proven or evidence.is_exempt
        if not may_move and (has_stood or evidence.stands):  # If it may have started, let the filter follow it.
            set_velocity(filters[row], 0j, _REST_SIGMA_MPS if has_stood else _STARTING_SIGMA_MPS)
        evidence.stands = has_stood and not may_move
