"""Decides whether a target moves. A centre that slides as the view changes is no evidence."""

import math
from collections import deque

import numpy as np

from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Shape
from masthead.perception.motion import Columns, RecentScans, ScanHistory
from masthead.perception.tracking.filter import MotionFilter

_LAG_S = 1.2  # How far back an object is compared with itself.
_PROOF, _HALF_LIFE_S = 2.2, 0.4  # Each scan with evidence adds 1, so three in a row are proof.
_STILL_AFTER_S, _STANDS_FOR_S = 1.0, 2.0
_RETRY_S, _RECHECK_S = 0.15, 0.45
_DOPPLER_MPS, _DOPPLER_SHARE = 0.35, 0.05  # above a radar's step, and what its bearing error makes of own speed
_GHOST_EXISTENCE = 0.1
_TRAVEL_M, _MIN_TRAVEL_S, _STEADY_SHARE = 3.0, 1.0, 0.25
_AT_REST = np.zeros(2)
_REST_SIGMA_MPS, _DOPPLER_SIGMA_MPS = 0.04, 1.0
_MATCHED_SIGMA_MPS, _MATCHED_SIGMA_PER_S = 0.15, 0.01  # Returns lie further apart with range.


class _Tally:
    """Evidence that fades."""

    def __init__(self) -> None:
        self.weight, self.time_s = 0.0, -math.inf

    def add(self, time_s: float) -> bool:
        """Returns whether it now amounts to proof."""
        self.weight, self.time_s = 1 + self.weight * 0.5 ** ((time_s - self.time_s) / _HALF_LIFE_S), time_s
        return bool(self.weight >= _PROOF)


class MotionEvidence:
    """Holds a target's filter at rest while it stands, and starts it again when it is shown to move."""

    def __init__(self, motion: MotionFilter) -> None:
        self._filter = motion
        self._is_proven, self._is_exempt = False, True
        self._stood_s = self._tried_s = -math.inf
        self._returns, self._doppler = _Tally(), _Tally()
        self._recent: dict[ScanHistory, deque[Columns]] = {}
        self._start: tuple[float, complex] | None = None
        self.stands = False
        """It is where a LiDAR's returns have come from for a while, and nothing shows that it moves."""

    @property
    def may_move(self) -> bool:
        """Whether the filter's velocity can be believed."""
        return self._is_proven or self._is_exempt

    def weigh(self, fused: FusedObject, scans: RecentScans, time_s: float) -> None:
        """Call it after the filter has taken the object."""
        returns = scans.returns_of(fused.parts)
        # An outside system has judged its contacts. With no position, nothing tells what is at rest.
        self._is_exempt = not scans.is_anchored or (returns is None and fused.shape not in (Shape.CLUSTER, Shape.WIDTH))
        if self._is_exempt and (fused.is_report or not scans.is_anchored or time_s - self._stood_s > _STANDS_FOR_S):
            self._is_proven = scans.is_anchored and self._filter.rest_probability < 0.1
            self._stood_s = -math.inf
        else:
            self._is_exempt = False
            if returns:
                self._weigh_returns(*returns, time_s)
            self._weigh_doppler(fused, scans.own_speed_mps, time_s)
        stood = time_s - self._stood_s < _STANDS_FOR_S
        if self._is_proven and time_s - max(self._returns.time_s, self._doppler.time_s) > _STILL_AFTER_S:
            self._is_proven = not stood and self._filter.rest_probability < 0.9
        self.stands = stood and not self.may_move
        if self.stands:
            self._filter.set_velocity(_AT_REST, _REST_SIGMA_MPS)

    def has_travelled(self, length_m: float, time_s: float) -> bool:
        """Whether it has gone further than its own length, at the velocity that its filter gives."""
        x_m, y_m, vx_mps, vy_mps, _ = self._filter.state.tolist()
        start_s, start_m = self._start = self._start or (time_s, complex(x_m, y_m))
        travel_m, expected_m = complex(x_m, y_m) - start_m, complex(vx_mps, vy_mps) * (time_s - start_s)
        if self.stands or abs(travel_m - expected_m) > _STEADY_SHARE * max(abs(travel_m), _TRAVEL_M):
            self._start = time_s, complex(x_m, y_m)
            return False
        return abs(travel_m) > length_m + _TRAVEL_M and time_s - start_s > _MIN_TRAVEL_S

    def prove(self) -> None:
        self._is_proven = True

    def _weigh_returns(self, history: ScanHistory, newest: Columns, time_s: float) -> None:
        recent = self._recent.setdefault(history, deque())
        while recent and not (history.holds(recent[0]) and newest.time_s - recent[0].time_s < _LAG_S):
            recent.popleft()
        recent.append(newest)
        change = history.compare(newest, recent[0])
        self._stood_s = time_s if change.stands else -math.inf
        has_proof, guess_mps = change.is_seen_to_move and self._returns.add(time_s), self._filter.state[2:4]
        if self._is_proven and time_s - self._tried_s > _RECHECK_S:  # It may have passed to another object.
            self._is_proven, self._tried_s = not history.fits_rest(recent, change, guess_mps), time_s
        elif has_proof and not self._is_proven and time_s - self._tried_s > _RETRY_S:
            self._tried_s = time_s
            velocity_mps = history.velocity(recent, change, guess_mps)
            self._is_proven = velocity_mps is not None
            # A filter that has followed it all along knows its velocity better.
            if velocity_mps is not None and (
                self.stands or math.dist(velocity_mps, guess_mps) > math.hypot(*guess_mps)
            ):
                self._filter.set_velocity(
                    velocity_mps, _MATCHED_SIGMA_MPS + _MATCHED_SIGMA_PER_S * history.range_m(newest)
                )

    def _weigh_doppler(self, fused: FusedObject, own_speed_mps: float, time_s: float) -> None:
        part = fused.doppler_part
        if part is None or part.radial_speed_mps is None or part.existence < _GHOST_EXISTENCE:
            return
        if abs(part.radial_speed_mps) < _DOPPLER_MPS + _DOPPLER_SHARE * own_speed_mps:
            self._doppler.weight = 0.0
        elif self._doppler.add(time_s) and not self._is_proven:
            offset_m = part.box[:2] - part.viewpoint.position_m
            self._is_proven = True
            if self.stands:
                self._filter.set_velocity(
                    part.radial_speed_mps * offset_m / (math.hypot(*offset_m) + 0.1), _DOPPLER_SIGMA_MPS
                )
