"""Stores, for each cell around the boat, the times until which it counts as occupied, free and likely water."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import Grid, Track, TrackState
from masthead.messages.grid import MAX_OCCUPIED
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import Coverage
from masthead.perception.grid.clearing import mark_clear
from masthead.perception.grid.marking import mark_returns, render
from masthead.perception.grid.splatting import splat
from masthead.perception.measurements import Measurements, Shape
from masthead.perception.ownship import Motion, WorldChange

_HOLD_PERIODS = 2.5  # bridges one missed scan, and ends before the sensor is called late
_MIN_OCCUPIED_HOLD_S = 0.5  # so that a free mark never outlives an occupied one made with it
_MAX_FREE_HOLD_S = 0.5
_PREDICTED = 60
_LOST_TRACK_S = 3.0  # the longest that the tracker keeps a target which a sensor misses in clear view


class GridMapper:
    def __init__(self, config: PerceptionConfig) -> None:
        self._config = config
        self._side = config.grid_cells_a_side
        self._corner = np.zeros(2, np.int64)  # of cell 0, in cells from world's origin
        self._until_s = np.empty((3, self._side, self._side))  # occupied, free, likely water
        self._has_history = False
        self._occupied_until_s, self._free_until_s, _ = self._until_s
        self._last_tracks: list[tuple[Track, float]] = []  # each with the time of its report
        self._lost_tracks: list[tuple[Track, float]] = []

    def update(
        self,
        motion: Motion,
        change: WorldChange | None,
        measurements: Sequence[Measurements],
        coverage: Sequence[Coverage],
        tracks: Sequence[Track] | None,
        periods_s: Mapping[str, float],
        *,
        blind: bool,
    ) -> Grid:
        """`tracks` is None if the tracker gave none. If `blind`, no water is free."""
        own, resolution_m = motion.own_ship, self._config.grid_resolution_m
        self._follow(own.position_m, self._has_history and not change and own.position_valid)
        self._has_history = own.position_valid
        for covered in coverage:
            self._clear(covered, motion.time_s, periods_s[covered.sensor])
        for measured in measurements:
            self._occupy(measured, motion.time_s, periods_s[measured.viewpoint.sensor])
        if blind:
            self._until_s[1:] = -np.inf
        cells = render(self._occupied_until_s, self._free_until_s, self._until_s[2], motion.time_s)
        for outline_m in self._unseen_outlines(tracks, motion.time_s, same_world=not change):
            window, inside = self._under(outline_m)
            cells[window][inside & (cells[window] != MAX_OCCUPIED)] = _PREDICTED
        return Grid(self._corner * resolution_m, resolution_m, cells)

    def _unseen_outlines(self, tracks: Sequence[Track] | None, now_s: float, *, same_world: bool) -> list[Floats]:
        """Where known targets are that were not measured at the scene's time, such as a dark kayak.

        A tracker that fails forgets its targets. They are still there, so they are carried on from their last reports.
        """
        known = [(track, now_s) for track in tracks or () if track.state is not TrackState.TENTATIVE]
        lost = self._lost_tracks + (self._last_tracks if tracks is None else [])
        self._lost_tracks = [(track, then_s) for track, then_s in lost if same_world and now_s - then_s < _LOST_TRACK_S]
        self._last_tracks = known
        outlines_m = [track.outline_m + track.velocity_mps * (now_s - then_s) for track, then_s in self._lost_tracks]
        return outlines_m + [track.outline_m for track, _ in known if track.unseen_s > 0]

    def _cells(self, points_m: Floats) -> Floats:
        return points_m / self._config.grid_resolution_m - self._corner

    def _follow(self, position_m: Floats, keep_history: bool) -> None:
        """Centres the grid on the boat. It moves by whole cells, so that marks keep their place in world."""
        corner = np.rint(position_m / self._config.grid_resolution_m - self._side / 2).astype(np.int64)
        dx, dy = np.clip(corner - self._corner, -self._side, self._side).tolist()
        self._corner = corner
        if not keep_history or self._side in (abs(dx), abs(dy)):
            self._until_s.fill(-np.inf)
        elif dx or dy:
            # Shift it as one flat array, which NumPy does in place. Then clear the cells that wrapped round an edge.
            flat, shift = self._until_s.reshape(-1), dy * self._side + dx
            flat[max(-shift, 0) : len(flat) - max(shift, 0)] = flat[max(shift, 0) : len(flat) - max(-shift, 0)]
            self._until_s[:, self._uncovered(dy)] = self._until_s[:, :, self._uncovered(dx)] = -np.inf

    def _uncovered(self, shift: int) -> slice:
        return slice(self._side - shift, None) if shift >= 0 else slice(-shift)

    def _clear(self, coverage: Coverage, now_s: float, period_s: float) -> None:
        measured_s, config = (
            min(coverage.time_s, now_s),
            self._config,
        )  # A clock that runs ahead must not keep water free.
        until_s = measured_s + min(_HOLD_PERIODS * period_s, _MAX_FREE_HOLD_S)
        place = self._cells(coverage.position_m)
        if coverage.beams is not None:
            mark_clear(
                self._free_until_s, until_s, place, config.grid_resolution_m, coverage.beams, config.smallest_obstacle_m
            )
        if coverage.fan is not None:
            occupied_until_s = _occupied_until_s(coverage.time_s, now_s, period_s)
            splat(self._until_s, (occupied_until_s, until_s, until_s), place, coverage.fan)

    def _occupy(self, measured: Measurements, now_s: float, period_s: float) -> None:
        view = measured.viewpoint
        until_s = _occupied_until_s(view.time_s, now_s, period_s)
        sigmas = (0.0, 0.0) if measured.dense else (view.range_sigma_m, view.bearing_sigma_rad)
        mark_returns(
            self._occupied_until_s, self._free_until_s, until_s, measured.returns_m, measured.is_clutter,
            self._cells(view.position_m), 1 / self._config.grid_resolution_m, sigmas,
        )  # fmt: skip
        for observation in measured.observations:
            if observation.shape is Shape.BOX:  # It has only one return, at its centre.
                window, inside = self._under(observation.outline_m)
                marks_s = self._occupied_until_s[window]
                np.maximum(marks_s, until_s, out=marks_s, where=inside)

    def _under(self, outline_m: Floats) -> tuple[tuple[slice, slice], Flags]:
        """The window of the grid round a convex outline, and which cells of that window lie under it."""
        corners = np.floor(self._cells(outline_m)).astype(np.int64)
        low, high = np.clip([corners.min(axis=0), corners.max(axis=0) + 1], 0, self._side)
        inside = np.zeros((high - low)[::-1], np.uint8)
        if inside.size:
            cv2.fillConvexPoly(inside, (corners - low).astype(np.int32), 1)
        return (slice(low[1], high[1]), slice(low[0], high[0])), inside.view(np.bool_)


def memory_s(periods_s: Iterable[float]) -> float:
    """For how long the grid remembers an obstacle that sensors with these periods have seen."""
    return _occupied_until_s(0.0, 0.0, max(periods_s, default=0.0))


def _occupied_until_s(measured_s: float, now_s: float, period_s: float) -> float:
    """When an occupied mark expires. A late sample still shows an obstacle, so its time counts from now."""
    return max(measured_s, now_s) + max(_HOLD_PERIODS * period_s, _MIN_OCCUPIED_HOLD_S)
