"""Ranges one image's waterlines and objects, first by vision and then with the returns that lie on them."""

from dataclasses import dataclass

import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Floats32, Ints
from masthead.perception.camera.anchors import Anchors, Returns, find_anchors
from masthead.perception.camera.boxes import LIKELY_EXISTENCE, Boxes
from masthead.perception.camera.correction import Correction, correct
from masthead.perception.camera.image_points import ImagePoints, by_vision
from masthead.perception.camera.panorama import WaterRuns, find_water_runs
from masthead.perception.camera.view import View
from masthead.perception.measurements import InverseRange, Measurements


@dataclass(frozen=True, eq=False)
class Depth:
    runs: WaterRuns
    points: ImagePoints
    """The runs' far ends, then their near ends, then the boxes' feet."""
    columns: Ints
    """(points, 2): the first and last sector in which each point may find an anchor."""
    box_columns: Ints
    """(boxes, 2): the first and last sector of every box, however low its existence."""
    returns: Returns
    vision: InverseRange
    """Each point's inverse range by vision alone."""
    anchors: Anchors
    correction: Correction

    @property
    def far(self) -> slice:
        return slice(len(self.runs.column))

    @property
    def near(self) -> slice:
        return slice(self.far.stop, 2 * self.far.stop)

    @property
    def feet(self) -> slice:
        return slice(self.near.stop, None)


def measure_depth(view: View, output: NetworkOutput, water: Floats32, boxes: Boxes, scans: list[Measurements]) -> Depth:
    runs = find_water_runs(view, water)
    points, sectors, count = runs.ends + boxes.feet, runs.sectors, len(runs.column)
    azimuth_rad = points.azimuth_rad
    middle, half = sectors.place(azimuth_rad[2 * count :]), boxes.half_width_rad / sectors.width_rad
    box_columns = np.floor(middle[:, None] + half[:, None] * (-1, 1)).astype(np.int64)
    columns = np.full((len(azimuth_rad), 2), (0, -1))
    np.copyto(columns[:count], runs.column[:, None], where=runs.blocked[:, None])
    np.copyto(columns[2 * count :], box_columns, where=output.existence[boxes.index, None] >= LIKELY_EXISTENCE)

    vision = by_vision(points, view, output)
    returns = Returns.of(scans, view.world_from_camera.translation_m[:2], sectors)
    anchors = find_anchors(returns, columns, vision)
    return Depth(runs, points, columns, box_columns, returns, vision, anchors, correct(azimuth_rad, vision, anchors))
