"""The water round the boat that no sensor has seen at launch. A person can vouch for it, but only for a while."""

import math

import numpy as np

from masthead.geometry import Flags
from masthead.messages import CellReason, Grid, Scene

_UNDER_WAY_MPS, _AHEAD_S = 0.3, np.arange(0.0, 3.1, 0.5)


def in_blind_ring(grid: Grid) -> Flags:
    flags: Flags = (
        np.zeros(grid.cells.shape, bool) if grid.reasons is None else grid.reasons == CellReason.BLIND_RING.value
    )
    return flags


def is_being_entered(scene: Scene) -> bool:
    """Whether a track is heading into the ring, where it will vanish. A person's check then no longer holds."""
    if scene.grid.reasons is None:
        return False
    near = (track for track in scene.tracks if not track.is_tentative and track.range_m < 100)
    return any(
        scene.grid.reason_at(*point_m)[0] is CellReason.BLIND_RING
        for track in near
        if math.hypot(*track.velocity_mps) > _UNDER_WAY_MPS
        for point_m in (track.outline_m[:, None] + _AHEAD_S[:, None] * track.velocity_mps).reshape(-1, 2).tolist()
    )
