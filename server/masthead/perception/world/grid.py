"""Makes each frame's grid from the map and the tracks, and says why if little water is free."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats
from masthead.messages import CellReason, Grid, OwnShip, Track
from masthead.messages.grid import MAX_FREE
from masthead.perception.world.model import UpdatedMap
from masthead.perception.world.movers import TrackCover
from masthead.perception.world.painting import Stroke, paint

# The water ahead, as points in body. If under this share of them is free, the sensors' health says why.
_AHEAD_M = np.array(
    [[r * math.cos(a), r * math.sin(a), 0] for r in range(2, 26, 2) for a in np.radians(range(-30, 31, 10))]
)
_LITTLE_SHARE = 0.6
_BLINDED = "things on the map give no returns, so it may be blinded; it frees no water"
_SHORTAGES: dict[int, str] = {
    CellReason.BETWEEN_BEAMS: "its beams are sparse, and have not yet swept the water ahead; mount it lower",
    CellReason.REACHABLE: "things could reach the water ahead between its beams; mount it lower, or see top_speed_mps",
    CellReason.TRACK: "tracks cover the water ahead",
}
_NO_MEMORY = "with no position and heading nothing is remembered, so only what one scan shows is free"


@dataclass(frozen=True, eq=False)
class GridOutput:
    grid: Grid
    limits: Mapping[str, str]
    """If little water is free: for each sensor that could free more, why it does not."""


class GridMaker:
    def __init__(self, valid_for_s: float) -> None:
        self._track_cover = TrackCover(valid_for_s)
        self._limits: dict[str, tuple[str, bool]] = {}  # with whether the sensor has beams

    def make(
        self, updated: UpdatedMap, tracks: Sequence[Track] | None, doubtful_hulls_m: Sequence[Floats], *, blind: bool
    ) -> GridOutput:
        """`tracks` is None if the tracker gave none. If the scene is `blind`, no water is free.

        Doubtful hulls occupy only water that is not known to be free.
        """
        inputs, memory = updated.inputs, updated.memory
        own, now_s = inputs.motion.own_ship, inputs.motion.time_s
        memory.follow_movers(tracks or (), now_s)
        cover = self._track_cover.draw(memory.raster, tracks, now_s, same_world=not inputs.change)
        canvas = memory.draw(cover, blind=blind)
        if doubtful_hulls_m:
            canvas.draw_doubtful(paint(memory.raster, [Stroke(outline_m) for outline_m in doubtful_hulls_m]))

        self._limits |= {each.sensor: (each.limit, each.beams is not None) for each in inputs.coverage}
        if (shortage := _shortage_ahead(canvas.grid, own)) is None:
            return GridOutput(canvas.grid, {})
        cause = shortage if inputs.motion.position_is_measured else _NO_MEMORY
        limits = {name: limit or cause * has_beams for name, (limit, has_beams) in self._limits.items()}
        return GridOutput(canvas.grid, limits | dict.fromkeys(memory.blinded, _BLINDED))


def _shortage_ahead(grid: Grid, own: OwnShip) -> str | None:
    """None if enough of the water ahead is free. Otherwise the commonest cause, if something can be done about it."""
    assert grid.reasons is not None
    places = ((own.world_from_body.apply(_AHEAD_M)[:, :2] - grid.origin_m) / grid.resolution_m).astype(np.intp)
    cells = np.ravel_multi_index((places[:, 1], places[:, 0]), grid.cells.shape, mode="clip")
    not_free = cells[grid.cells.take(cells) > MAX_FREE]
    if len(not_free) <= (1 - _LITTLE_SHARE) * len(cells):
        return None
    return _SHORTAGES.get(int(np.bincount(grid.reasons.take(not_free)).argmax()), "")
