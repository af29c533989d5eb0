"""Decides whether a target moves. A centre that slides as the view changes is no evidence."""

import math
from collections import deque

import numpy as np

from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Shape
from masthead.perception.motion import DECK_M, OVERHEAD_M, Columns, RecentScans, ScanHistory, may_be_fading
from masthead.perception.tracking.filter import MotionFilter
from masthead.perception.tracking.travel import Travel, least_travel_m

_LAG_S = 1.2  # How far back an object is compared with itself.
_PROOF, _FADING = 2.2, 0.84  # Each scan with evidence adds 1, so three in a row are proof.
_STILL_AFTER_S, _STANDS_FOR_S = 1.0, 2.0
_RETRY_S, _RECHECK_S = 0.15, 0.45
_DOPPLER_MPS, _DOPPLER_SHARE = 0.35, 0.05  # above a radar's step, and what its bearing error makes of own speed
_GHOST_EXISTENCE = 0.1
_HOP_M = 4.0  # What stands is mostly where it was. If it seems to have gone this much further, it has hopped.
SPECK_M = 0.7
_END_SIGMA_SHARE, _SAME_WAY_SHARE = 0.07, 0.6
_AT_REST = np.zeros(2)
_REST_SIGMA_MPS, _STARTING_SIGMA_MPS, _DOPPLER_SIGMA_MPS = 0.04, 0.4, 1.0
_MATCHED_SIGMA_MPS, _MATCHED_SIGMA_PER_S = 0.15, 0.01  # Returns lie further apart with range.


class _Tally:
    """Evidence that fades by the scan, so that a slow sensor can prove as much as a fast one."""

    def __init__(self) -> None:
        self.weight, self.time_s = 0.0, -math.inf

    def add(self, time_s: float, *, has_evidence: bool) -> bool:
        """Counts a scan. Returns whether its evidence completes a proof."""
        self.weight = _FADING * self.weight + has_evidence
        self.time_s = time_s if has_evidence else self.time_s
        return has_evidence and self.weight >= _PROOF


class MotionEvidence:
    """Holds a target's filter at rest while it stands, and starts it again when it is shown to move."""

    def __init__(self, motion: MotionFilter) -> None:
        self._filter = motion
        self._is_proven, self._is_exempt = False, True
        self._stood_s = self._tried_s = self._travelled_s = -math.inf
        self._returns, self._entries, self._doppler = _Tally(), _Tally(), _Tally()
        self._recent: dict[ScanHistory, deque[Columns]] = {}
        self._travel, self._travel_shape, self._travel_s = Travel(), Shape.POINT, -math.inf
        self.travel_mps = 0j
        """The velocity at which its whole outline has lately travelled, or 0."""
        self.stands = False
        """It is where a LiDAR's returns have come from for a while, and nothing shows that it moves."""

    @property
    def may_move(self) -> bool:
        """Whether the filter's velocity can be believed."""
        return self._is_proven or self._is_exempt

    def travels(self, time_s: float) -> bool:
        """Whether its outline, or one end of it, has just been seen to travel."""
        return time_s - self._travelled_s < _STILL_AFTER_S

    def weigh(self, fused: FusedObject, scans: RecentScans, time_s: float) -> None:
        """Call it after the filter has taken the object."""
        returns, self.travel_mps = scans.returns_of(fused.parts), 0j
        # An outside system has judged its contacts. With no position, nothing tells what is at rest.
        self._is_exempt = not scans.is_anchored or (returns is None and fused.shape not in (Shape.CLUSTER, Shape.WIDTH))
        if self._is_exempt and (fused.is_report or not scans.is_anchored or time_s - self._stood_s > _STANDS_FOR_S):
            self._is_proven = scans.is_anchored and self._filter.rest_probability < 0.1
            self._stood_s = -math.inf
        else:
            self._is_exempt = False
            if returns:
                self._weigh_returns(*returns, time_s)
            self._weigh_doppler(fused, abs(scans.own_mps), time_s)
            self._weigh_travel(fused, scans, returns, time_s)
        stood = time_s - self._stood_s < _STANDS_FOR_S
        if (
            self._is_proven
            and time_s - max(self._returns.time_s, self._doppler.time_s, self._travelled_s) > _STILL_AFTER_S
        ):
            self._is_proven = not stood and self._filter.rest_probability < 0.9
        if self.stands and not stood and not self.may_move:  # It may have started, so let the filter follow it.
            self._filter.set_velocity(_AT_REST, _STARTING_SIGMA_MPS)
        self.stands = stood and not self.may_move
        if self.stands:
            self._filter.set_velocity(_AT_REST, _REST_SIGMA_MPS)

    def accept_travel(self, time_s: float) -> None:
        """Takes `travel_mps` for proof. The caller has ruled out what else could make an outline travel."""
        self._travelled_s, velocity_mps = time_s, np.array([self.travel_mps.real, self.travel_mps.imag])
        if not self._is_proven and math.dist(velocity_mps, self._filter.state[2:4]) > abs(self.travel_mps) / 3:
            self._filter.set_velocity(velocity_mps, _MATCHED_SIGMA_MPS + abs(self.travel_mps) / 4)
        self._is_proven, self.stands = True, False

    def follow_end(self, velocity_mps: complex, time_s: float) -> None:
        """One sharp end gives a long hull's velocity better than its box does, whose other end may be out of view."""
        filtered_mps, sigma_mps = complex(*self._filter.state[2:4].tolist()), _END_SIGMA_SHARE * abs(velocity_mps)
        is_eastward = abs(velocity_mps.real) > abs(velocity_mps.imag)  # The end is measured along one of world's axes.
        share = filtered_mps.real / velocity_mps.real if is_eastward else filtered_mps.imag / velocity_mps.imag
        if not self._is_proven or share < _SAME_WAY_SHARE:
            self._filter.set_velocity(np.array([velocity_mps.real, velocity_mps.imag]), sigma_mps)
        elif abs(share - 1) > 2 * _END_SIGMA_SHARE:  # The hull's side gives its course, also in a turn.
            self._filter.set_velocity(self._filter.state[2:4] / share, sigma_mps)
        self._is_proven, self.stands, self._travelled_s, self._tried_s = True, False, time_s, time_s

    def change_world(self) -> None:
        self._travel.forget()

    def _weigh_travel(
        self, fused: FusedObject, scans: RecentScans, returns: tuple[ScanHistory, Columns] | None, time_s: float
    ) -> None:
        if fused.shape is not self._travel_shape:  # Another sensor sees another part of it.
            if fused.shape > self._travel_shape and fused.viewpoint.time_s - self._travel_s < _STANDS_FOR_S:
                return
            self._travel.forget()
        view, (bottom_m, top_m), length_m = fused.viewpoint, fused.z_range_m or (0.0, math.inf), fused.box.item(2)
        self._travel_shape, self._travel_s = fused.shape, view.time_s
        trend = self._travel.add(fused.outline_m, view.time_s, least_travel_m(fused, scans.scatter_m))
        velocity_mps, history = trend.velocity_mps, returns and returns[0]
        # A scan line slides over a pontoon and under a bridge.
        may_be_line = history and history.has_rows and length_m > SPECK_M and (top_m < DECK_M or bottom_m > OVERHEAD_M)
        if not trend.is_whole or may_be_line or (self.stands and abs(velocity_mps) * _STANDS_FOR_S > length_m + _HOP_M):
            return
        places_m, range_m = (fused.outline_m - view.position_m) @ (1, 1j), history.sure_range_m if history else 0.0
        if not may_be_fading(places_m, velocity_mps, scans.own_mps, range_m):
            self.travel_mps = velocity_mps
            has_entered = returns is not None and (self._is_proven or returns[0].has_entered(returns[1], velocity_mps))
            if self._entries.add(time_s, has_evidence=has_entered):
                self.accept_travel(time_s)

    def _weigh_returns(self, history: ScanHistory, newest: Columns, time_s: float) -> None:
        recent = self._recent.setdefault(history, deque())
        while recent and not (history.holds(recent[0]) and newest.time_s - recent[0].time_s < _LAG_S):
            recent.popleft()
        recent.append(newest)
        change = history.compare(newest, recent[0])
        self._stood_s = time_s if change.stands else -math.inf
        has_proof, guess_mps = self._returns.add(time_s, has_evidence=change.is_seen_to_move), self._filter.state[2:4]
        if self._is_proven and time_s - self._tried_s > _RECHECK_S:  # It may have passed to another object.
            self._is_proven, self._tried_s = not history.fits_rest(recent, change, guess_mps), time_s
        elif has_proof and not self._is_proven and time_s - self._tried_s > _RETRY_S:
            self._tried_s = time_s
            velocity_mps = history.velocity(recent, change, guess_mps)
            self._is_proven = velocity_mps is not None
            # A filter that has followed it all along knows its velocity better.
            trusted_mps = 0.0 if self.stands else math.hypot(*guess_mps)
            if velocity_mps is not None and math.dist(velocity_mps, guess_mps) > trusted_mps:
                sigma_mps = _MATCHED_SIGMA_MPS + _MATCHED_SIGMA_PER_S * history.range_m(newest)
                self._filter.set_velocity(velocity_mps, sigma_mps)

    def _weigh_doppler(self, fused: FusedObject, own_speed_mps: float, time_s: float) -> None:
        part = fused.doppler_part
        if part is None or part.radial_speed_mps is None or part.existence < _GHOST_EXISTENCE:
            return
        if abs(part.radial_speed_mps) < _DOPPLER_MPS + _DOPPLER_SHARE * own_speed_mps:
            self._doppler.weight = 0.0
        elif self._doppler.add(time_s, has_evidence=True) and not self._is_proven:
            offset_m = part.box[:2] - part.viewpoint.position_m
            self._is_proven = True
            if self.stands:
                self._filter.set_velocity(
                    part.radial_speed_mps * offset_m / (math.hypot(*offset_m) + 0.1), _DOPPLER_SIGMA_MPS
                )
