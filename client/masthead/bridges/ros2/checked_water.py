"""Lets a person vouch for the water round the boat that no sensor has seen at launch."""

import math
import threading

import cv2
import numpy as np

from masthead.bridges.blind_ring import in_blind_ring, is_being_entered
from masthead.geometry import Flags, Floats
from masthead.messages import CellReason, InputError, Scene, Status

LASTS_S = 60.0
_MAX_SPEED_MPS = 0.5
_MAX_BLIND_S = 5.0  # The daemon's own memory of the ring lasts as long.
_MAX_CORNERS = 256
# As the boat moves off, a cell of the ring comes into view. Any other reason means that something may be there now.
_STILL_UNSEEN = [CellReason.BLIND_RING, CellReason.BETWEEN_BEAMS, CellReason.UNCONFIRMED]


class CheckedWater:
    """The cells of the blind ring that a person has checked. Any thread may use it."""

    def __init__(self) -> None:
        self._scene, self._seen_s = Scene(), -math.inf
        self._cells_m, self._until_s = np.empty((0, 2)), -math.inf
        self._lock = threading.Lock()

    def confirm(self, polygon_m: Floats, now_s: float) -> int:
        """Takes the present ring as checked, within a polygon in body if it has corners. Returns how many cells.

        Raises InputError.
        """
        with self._lock:
            own = self._scene.own_ship
            if self._scene.status is Status.BLIND or own.velocity_mps is None:
                raise InputError("checked_water", "it needs a scene that is not blind, with a position and a heading")
            if math.hypot(*own.velocity_mps) > _MAX_SPEED_MPS:
                raise InputError("checked_water", "the boat must lie still")
            if len(polygon_m) in (1, 2) or len(polygon_m) > _MAX_CORNERS or not np.isfinite(polygon_m).all():
                raise InputError("checked_water", f"give no points, or 3 to {_MAX_CORNERS} finite ones")
            cells_m = self._scene.grid.centers_m(in_blind_ring(self._scene.grid))
            if len(polygon_m):
                corners_m, margin_m = polygon_m.astype(np.float32), self._scene.grid.resolution_m / 2
                depths_m = [
                    cv2.pointPolygonTest(corners_m, xy, True) for xy in self._scene.own_ship.in_body_m(cells_m).tolist()
                ]
                cells_m = cells_m[np.array(depths_m) >= margin_m]
            self._cells_m, self._until_s = cells_m, now_s + LASTS_S
            return len(cells_m)

    def free_cells(self, scene: Scene, now_s: float) -> Flags:
        """The cells of a scene's grid that are free on a person's word. Give it every scene."""
        with self._lock:
            grid, is_placed = scene.grid, scene.status is not Status.BLIND and scene.own_ship.position_valid
            is_other_world = scene.epoch != self._scene.epoch or now_s > self._seen_s + _MAX_BLIND_S
            if is_other_world or now_s > self._until_s or (len(self._cells_m) and is_being_entered(scene)):
                self._cells_m = self._cells_m[:0]
            self._scene, self._seen_s = scene, now_s if is_placed else self._seen_s
            free = np.zeros(grid.cells.shape, bool)
            if is_placed and grid.reasons is not None:
                indices = np.floor((self._cells_m - grid.origin_m) / grid.resolution_m).astype(int)
                inside = ((indices >= 0) & (indices < grid.cells.shape[::-1])).all(axis=1)
                columns, rows = indices[inside].T
                free[rows, columns] = unseen = np.isin(grid.reasons[rows, columns], _STILL_UNSEEN)
                self._cells_m = self._cells_m[inside][unseen]
            return free
