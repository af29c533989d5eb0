"""The table of all targets. A target is known by its row, and has one record of each kind there."""

import cmath
import math
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import SHORE_LENGTH_M, Observation
from masthead.perception.motion import Columns, ScanHistory
from masthead.perception.ownship import WorldChange
from masthead.perception.records import Rows, new_rows
from masthead.perception.tracking.extent import Extent, is_slender, size_m
from masthead.perception.tracking.filter import Filter, change_world, predict, rest_probability
from masthead.perception.tracking.lifecycle import Lifecycle
from masthead.perception.tracking.outlines import Outline, Polygons, pack
from masthead.perception.tracking.risk import LevelMemory
from masthead.perception.tracking.travel import Travel, forget_outlines
from masthead.perception.vectors import Vectors, norm

_MIN_LABEL_SCORE = 0.6
_VESSELS = ("ship", "boat", "vessel")
_DRIFT_M2PS, _DRIFT_PER_S = 0.002, 2e-4  # the second is multiplied by the square of the length
_SURELY_MOVING = 0.01  # a probability of rest
_SPARE_ROWS = 12  # Most frames start fewer targets, and so copy no table to add them.


class Evidence:
    """A record of what shows that one target moves, or that it stands."""

    is_proven, is_exempt = False, True
    stands = False
    """It is where a LiDAR's returns have come from for a while, and nothing shows that it moves."""
    travel_mps = 0j
    """The velocity at which its whole outline has lately travelled, or 0."""
    returns_weight = entries_weight = doppler_weight = 0.0
    shown_s = -math.inf
    """When its returns or its Doppler last showed motion."""
    travelled_s = -math.inf
    """When its outline, or one end of it, was last seen to travel."""
    stood_s = tried_s = -math.inf


class Summary:
    """A record of what follows from one target's other records, as of the last `Targets.summarize`."""

    position_m = 0j
    """With no evidence of motion, an outline stays where it was seen, wherever the filter drifts."""
    length_m = 0.0
    may_move = True
    """Whether the filter's velocity can be believed."""
    speed_mps, rest_probability = 0.0, 1.0
    """The filter's, if there is evidence of motion."""
    is_suspect = False
    """It could be a craft under way, though that is not yet proven."""
    is_shore = False
    """It is long or part of something long, at rest, and not classified as a vessel."""
    is_slender = True
    is_hull = True
    """It could be a vessel: it is short, or it is slender and clearly moving."""
    is_called_vessel = False
    """A camera says so. This follows from its votes, and is set with them."""


@dataclass(slots=True, eq=False)
class Details:
    """What one target has that is not numbers. Unlike its row, this stays the same object for all its life."""

    observation: Observation
    """The observation that last set the outline."""
    sensors: tuple[str, ...] = ()
    name: str = ""
    label: str = ""
    """The class with the highest total score, or "" while that score is too low."""
    votes: dict[str, float] = field(default_factory=dict)
    recent_returns: dict[ScanHistory, deque[Columns]] = field(default_factory=lambda: defaultdict(deque))


class Targets:
    """Targets stay in the order of their creation."""

    def __init__(self) -> None:
        self.filters, self.extents, self.outlines = new_rows(Filter, 0), new_rows(Extent, 0), new_rows(Outline, 0)
        self.lifecycles = new_rows(Lifecycle, 0)
        self.evidence = new_rows(Evidence, 0)
        self.travels = new_rows(Travel, 0)
        self.levels, self.summaries = new_rows(LevelMemory, 0), new_rows(Summary, 0)
        self._stores = {name: new_rows(record, 1) for name, record in _RECORDS.items()}
        """Each table is the start of its store. The other rows there are blank, and there is at least one."""
        self.details: list[Details] = []
        self.boxes = np.empty((0, 5))
        """Centre x and y, length, width and yaw, as of the last `summarize`."""
        self.vertices_m: Vectors = np.empty(0, np.complex128)
        """Those of all the outlines."""

    def __len__(self) -> int:
        return len(self.details)

    def add(self, details: list[Details]) -> Ints:
        """Adds blank targets, and returns their rows."""
        first, self.details = len(self), self.details + details
        if len(self) >= len(self._stores["filters"]):
            self._renew_stores(list(range(first)))
        self._cut_tables()
        return np.arange(first, len(self))

    def keep(self, rows: Ints) -> None:
        """Deletes all other targets."""
        kept = rows.tolist()
        self.details, self.boxes = [self.details[row] for row in kept], self.boxes.take(rows, axis=0)
        self._renew_stores(kept)
        self._cut_tables()

    def _renew_stores(self, kept: list[int]) -> None:
        rows = np.array(kept + [-1] * (len(self) + _SPARE_ROWS - len(kept)))
        self._stores = {name: store.take(rows) for name, store in self._stores.items()}

    def _cut_tables(self) -> None:
        count = len(self)
        for name, store in self._stores.items():
            setattr(self, name, store[:count])

    def predict(self, step_s: float, change: WorldChange | None) -> None:
        if change is not None:
            turn = complex(*change.rotation[:, 0])
            change_world(self.filters, change)
            forget_outlines(self.travels)
            self.vertices_m = turn * self.vertices_m
            self.outlines["placed_m"] = turn * self.outlines["placed_m"] + complex(*change.translation_m)
            self.extents["yaw_rad"] += cmath.phase(turn)
        drifts_m2ps = _DRIFT_M2PS + _DRIFT_PER_S * np.minimum(self.summaries["length_m"], SHORE_LENGTH_M) ** 2
        predict(self.filters, step_s, drifts_m2ps)
        self.summarize()

    def summarize(self) -> None:
        """Brings `summaries` and `boxes` up to date."""
        self.boxes = np.empty((len(self), 5))
        _summarize(self.filters, self.extents, self.outlines, self.evidence, self.summaries, self.boxes)

    def vote(self, row: int, label: str, score: float) -> None:
        details = self.details[row]
        details.votes[label] = details.votes.get(label, 0.0) + score
        best = max(details.votes, key=details.votes.__getitem__)
        details.label = best if details.votes[best] >= _MIN_LABEL_SCORE else ""
        self.summaries["is_called_vessel"][row] = details.label in _VESSELS

    def outline_m(self, row: int) -> Vectors:
        """A view of one target's outline, relative to its position."""
        first = self.outlines["first_vertex"][row]
        return self.vertices_m[first : first + self.outlines["vertex_count"][row]]

    def set_outline(self, row: int, outline_m: Vectors) -> None:
        self.outlines["first_vertex"][row], self.outlines["vertex_count"][row] = len(self.vertices_m), len(outline_m)
        self.vertices_m = np.concatenate([self.vertices_m, outline_m])

    def pack_outlines(self) -> Polygons:
        """Drops the vertices that no target uses, and returns the outlines in the targets' order."""
        packed = pack(self.outlines, self.vertices_m)
        self.vertices_m = packed.vertices_m
        return packed


_RECORDS = {
    "filters": Filter,
    "extents": Extent,
    "outlines": Outline,
    "lifecycles": Lifecycle,
    "evidence": Evidence,
    "travels": Travel,
    "levels": LevelMemory,
    "summaries": Summary,
}


@kernel_no_alloc
def _summarize(filters: Rows, extents: Rows, outlines: Rows, evidences: Rows, summaries: Rows, boxes: Floats) -> None:
    for row in range(len(summaries)):
        ekf: Filter = filters[row]
        extent: Extent = extents[row]
        outline: Outline = outlines[row]
        evidence: Evidence = evidences[row]
        target: Summary = summaries[row]
        length, width = size_m(extent)
        at_rest = rest_probability(ekf)
        may_move = evidence.is_proven | evidence.is_exempt
        boxes[row, 0] = ekf.position_m.real
        boxes[row, 1] = ekf.position_m.imag
        boxes[row, 2] = length
        boxes[row, 3] = width
        boxes[row, 4] = extent.yaw_rad + (extent.halves_m[0] < extent.halves_m[1]) * math.pi / 2
        target.position_m = outline.placed_m if outline.is_from_returns & (not may_move) else ekf.position_m
        target.length_m, target.may_move, target.is_slender = length, may_move, is_slender(length, width)
        target.speed_mps, target.rest_probability = (norm(ekf.velocity_mps), at_rest) if may_move else (0.0, 1.0)
        is_long = max(length, outline.whole_length_m) > SHORE_LENGTH_M
        target.is_shore = is_long & (target.rest_probability > 0.5) & (not target.is_called_vessel)
        target.is_suspect = (at_rest < 0.5) & (not (may_move | evidence.stands | target.is_shore))
        target.is_hull = (length < SHORE_LENGTH_M) | target.is_slender & (target.rest_probability < _SURELY_MOVING)
