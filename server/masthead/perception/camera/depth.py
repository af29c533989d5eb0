"""One image's waterlines and objects, ranged by vision and then by the returns that lie on them."""

from dataclasses import dataclass

import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Floats32, Ints
from masthead.perception.camera.anchors import Anchors, Returns, find_anchors
from masthead.perception.camera.boxes import LIKELY_EXISTENCE, Boxes
from masthead.perception.camera.correction import Correction, correct
from masthead.perception.camera.marks import Marks, by_vision
from masthead.perception.camera.panorama import Stretches, find_stretches
from masthead.perception.camera.view import View
from masthead.perception.measurements import InverseRange, Measurements


@dataclass(frozen=True, eq=False)
class Depth:
    stretches: Stretches
    marks: Marks
    """The stretches' far ends, then their near ends, then the boxes' feet."""
    columns: Ints
    """(marks, 2): the sectors in which each may find an anchor."""
    box_columns: Ints
    """(boxes, 2): the first and last sector of every box, however faint."""
    returns: Returns
    seen: InverseRange
    anchors: Anchors
    correction: Correction

    @property
    def far(self) -> slice:
        return slice(len(self.stretches.column))

    @property
    def near(self) -> slice:
        return slice(self.far.stop, 2 * self.far.stop)

    @property
    def feet(self) -> slice:
        return slice(self.near.stop, None)


def measure_depth(view: View, output: NetworkOutput, water: Floats32, boxes: Boxes, scans: list[Measurements]) -> Depth:
    stretches = find_stretches(view, water)
    marks, sectors = Marks.joined(stretches.far, stretches.near, boxes.feet), stretches.sectors
    middle, half = sectors.place(boxes.feet.azimuth_rad), boxes.half_width_rad / sectors.width_rad
    spans = [np.tile(stretches.column, (2, 2)).T, np.floor(np.column_stack([middle - half, middle + half]))]
    likely = output.existence[boxes.index] >= LIKELY_EXISTENCE
    solid = np.concatenate([stretches.blocked, np.zeros_like(stretches.blocked), likely])
    columns = np.ascontiguousarray(np.where(solid[:, None], np.vstack(spans), (0, -1)), np.int64)

    seen = by_vision(marks, view, output)
    returns = Returns.of(scans, view.world_from_camera.translation_m[:2], sectors)
    anchors = find_anchors(returns, columns, seen)
    return Depth(
        stretches,
        marks,
        columns,
        spans[1].astype(np.int64),
        returns,
        seen,
        anchors,
        correct(marks.azimuth_rad, seen, anchors),
    )
