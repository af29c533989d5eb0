"""Keeps, for each cell round the boat, until when it counts as occupied, as free and as likely water."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.messages import Grid, SensorKind, Track, TrackState
from masthead.messages.grid import MAX_OCCUPIED
from masthead.perception.config import PerceptionConfig
from masthead.perception.grid.clearing import mark_clear
from masthead.perception.grid.marking import mark_returns, render
from masthead.perception.grid.splatting import splat
from masthead.perception.look import Look, Viewpoint
from masthead.perception.ownship import Motion

_HOLD_PERIODS = 2.5  # bridges one missed scan, and ends before the sensor is called late
_MIN_OCCUPIED_HOLD_S = 0.5  # so that a free mark never outlives an occupied one made with it
_MAX_FREE_HOLD_S = 0.5
_PREDICTED = 60


class GridMapper:
    def __init__(self, config: PerceptionConfig, period_s: Callable[[str], float]) -> None:
        self._config = config
        self._period_s = period_s
        self._side = config.grid_cells_a_side
        self._corner = np.zeros(2, np.int64)  # of cell 0, in cells from world's origin
        self._until_s = np.empty((3, self._side, self._side))  # occupied, free, likely water
        self._remembers = False
        self._occupied_until_s, self._free_until_s, _ = self._until_s

    def begin(self, motion: Motion, looks: list[Look], same_world: bool) -> "GridMapper":
        """Moves with the boat, and marks what `looks` clear. It needs no camera, so it can run beside the network."""
        self._follow(motion.own_ship.position_m, self._remembers and same_world and motion.own_ship.position_valid)
        self._remembers = True
        for look in looks:
            self._clear(look, motion.time_s)
        return self

    def finish(self, motion: Motion, looks: list[Look], tracks: Iterable[Track], blind: bool) -> Grid:
        """`looks` are those that it began with, and the cameras'."""
        resolution_m = self._config.grid_resolution_m
        for look in looks:
            if look.fan is not None:
                self._clear(look, motion.time_s)
        for look in looks:
            self._occupy(look, motion.time_s)
        if blind:
            self._until_s[1:] = -np.inf
        cells = render(self._occupied_until_s, self._free_until_s, self._until_s[2], motion.time_s)
        for track in tracks:
            if track.state is not TrackState.TENTATIVE and track.unseen_s > 0:
                self._keep_from_free(cells, track.outline_m)
        return Grid(self._corner * resolution_m, resolution_m, cells)

    def forget(self) -> None:
        self._remembers = False

    def _cells(self, points_m: Floats) -> Floats:
        return points_m / self._config.grid_resolution_m - self._corner

    def _follow(self, position_m: Floats, remembers: bool) -> None:
        """Move by whole cells, so that marks keep their place in world."""
        corner = np.rint(position_m / self._config.grid_resolution_m - self._side / 2).astype(np.int64)
        dx, dy = np.clip(corner - self._corner, -self._side, self._side).tolist()
        self._corner = corner
        if not remembers or self._side in (abs(dx), abs(dy)):
            self._until_s.fill(-np.inf)
        elif dx or dy:
            # As one flat run, which NumPy moves in place. What wraps round an edge is then wiped.
            flat, shift = self._until_s.reshape(-1), dy * self._side + dx
            flat[max(-shift, 0) : len(flat) - max(shift, 0)] = flat[max(shift, 0) : len(flat) - max(-shift, 0)]
            self._until_s[:, self._uncovered(dy)] = self._until_s[:, :, self._uncovered(dx)] = -np.inf

    def _uncovered(self, shift: int) -> slice:
        return slice(self._side - shift, None) if shift >= 0 else slice(-shift)

    def _clear(self, look: Look, now_s: float) -> None:
        view, config = look.viewpoint, self._config
        seen_s = min(view.time_s, now_s)  # a clock that runs ahead must not keep water free
        until_s = seen_s + min(_HOLD_PERIODS * self._period_s(view.sensor), _MAX_FREE_HOLD_S)
        place = self._cells(view.position_m)
        if look.beams is not None:
            mark_clear(
                self._free_until_s, until_s, place, config.grid_resolution_m, look.beams, config.smallest_obstacle_m
            )
        if look.fan is not None:
            splat(self._until_s, (self._held_until_s(view, now_s), until_s, until_s), place, look.fan)

    def _held_until_s(self, view: Viewpoint, now_s: float) -> float:
        """What comes late is still an obstacle."""
        return max(view.time_s, now_s) + max(_HOLD_PERIODS * self._period_s(view.sensor), _MIN_OCCUPIED_HOLD_S)

    def _occupy(self, look: Look, now_s: float) -> None:
        view = look.viewpoint
        until_s = self._held_until_s(view, now_s)
        sigmas = (0.0, 0.0) if view.kind is SensorKind.LIDAR else (view.range_sigma_m, view.bearing_sigma_rad)
        mark_returns(
            self._occupied_until_s, self._free_until_s, until_s, look.returns_m, look.is_clutter,
            self._cells(view.position_m), 1 / self._config.grid_resolution_m, sigmas,
        )  # fmt: skip

    def _keep_from_free(self, cells: Bytes, outline_m: Floats) -> None:
        """A known target that one scan missed, such as a dark kayak, is still there."""
        corners = np.floor(self._cells(outline_m)).astype(np.int64)
        low, high = np.maximum(corners.min(axis=0), 0), np.minimum(corners.max(axis=0) + 1, self._side)
        if np.all(low < high):
            window = cells[low[1] : high[1], low[0] : high[0]]
            inside = np.zeros_like(window)
            cv2.fillConvexPoly(inside, (corners - low).astype(np.int32), 1)
            window[(inside > 0) & (window != MAX_OCCUPIED)] = _PREDICTED
