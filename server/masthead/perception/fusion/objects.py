"""An object as all the sensors together measured it in one frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.perception.measurements import UNDER_WAY_MPS, Observation, Recognition, Shape, Viewpoint
from masthead.perception.shapes import fit_shapes

_WALL_M = 4.0


@dataclass(slots=True, eq=False)
class FusedObject:
    """Its parts and recognitions may change only through the `add_` methods, which keep the other fields true."""

    parts: list[Observation]
    """The observations. The first is from the most exact sensor, and gives the time and the error of the shape."""
    box: Floats
    outline_m: Floats
    recognitions: list[Recognition] = field(default_factory=list)
    tracked: bool = True
    """False for an overhead object, one that is aboard another, and a camera's low-confidence detection."""

    shape: Shape = field(init=False)
    viewpoint: Viewpoint = field(init=False)
    overhead: bool = field(init=False)
    newest_s: float = field(init=False)
    """When the last of its parts was measured."""
    sensors: tuple[str, ...] = field(init=False)
    existence: float = field(init=False)
    """The probability that it exists. Different sensors are independent evidence; one sensor's parts are not."""
    doppler_part: Observation | None = field(init=False)
    """The likeliest of the parts that have a radial speed."""
    z_range_m: tuple[float, float] | None = field(init=False)
    recognition: Recognition | None = field(init=False)
    """The one with the best score."""

    def __post_init__(self) -> None:
        first = self.parts[0]
        self.shape, self.viewpoint, self.overhead = first.shape, first.viewpoint, first.overhead
        self.newest_s, self.sensors, self.existence = first.viewpoint.time_s, (first.viewpoint.sensor,), first.existence
        self.doppler_part = None if first.radial_speed_mps is None else first
        self.z_range_m, self.recognition = first.z_range_m, None
        if len(self.parts) > 1 or self.recognitions:
            for part in self.parts[1:]:
                self._take_in(part)
            self._weigh_evidence()

    @property
    def is_report(self) -> bool:
        return self.parts[0].is_report

    @property
    def name(self) -> str:
        return self.parts[0].name

    @property
    def velocity_mps(self) -> Floats | None:
        return self.parts[0].velocity_mps

    @property
    def may_span_water(self) -> bool:
        """Whether it is a radar's clusters that lie wider than a wall does, with no Doppler to show one vessel."""
        is_wide = self.shape is Shape.CLUSTER and self.box.item(3) > _WALL_M
        return is_wide and not any(abs(part.radial_speed_mps or 0) > UNDER_WAY_MPS for part in self.parts)

    def add_parts(self, parts: list[Observation]) -> None:
        """Leaves the outline and the box as they are."""
        self.parts += parts
        for part in parts:
            self._take_in(part)
        self._weigh_evidence()

    def add_recognition(self, recognition: Recognition) -> None:
        self.recognitions.append(recognition)
        self._weigh_evidence()

    def _take_in(self, part: Observation) -> None:
        self.newest_s = max(self.newest_s, part.viewpoint.time_s)
        if part.radial_speed_mps is not None and (
            not self.doppler_part or part.existence > self.doppler_part.existence
        ):
            self.doppler_part = part
        if part.z_range_m:
            bottom_m, top_m = self.z_range_m or part.z_range_m
            self.z_range_m = min(bottom_m, part.z_range_m[0]), max(top_m, part.z_range_m[1])

    def _weigh_evidence(self) -> None:
        doubts: dict[str, float] = {}  # For each sensor, the chance that even its likeliest measurement is false.
        for part in self.parts:
            doubts[part.viewpoint.sensor] = min(doubts.get(part.viewpoint.sensor, 1.0), 1 - part.existence)
        for each in self.recognitions:
            doubts[each.image_box.sensor] = min(doubts.get(each.image_box.sensor, 1.0), 1 - each.existence)
            if self.recognition is None or each.score > self.recognition.score:
                self.recognition = each
        self.sensors, self.existence = tuple(doubts), 1 - math.prod(doubts.values())


@dataclass(slots=True, eq=False)
class BearingOnly:
    """An object whose range is unknown."""

    viewpoint: Viewpoint
    azimuth_rad: float
    existence: float
    recognition: Recognition | None = None


@dataclass(frozen=True, eq=False)
class FusedObjects:
    """All of one frame's objects."""

    objects: list[FusedObject]
    bearings: list[BearingOnly]


def stacked_boxes(objects: Sequence[FusedObject] | Sequence[Observation]) -> Floats:
    """The boxes (n, 5) of one or more objects."""
    return np.concatenate([each.box for each in objects], dtype=np.float64).reshape(-1, 5)


def stacked_outlines(objects: Sequence[FusedObject]) -> tuple[Floats, Ints]:
    """The outlines of one or more objects, end to end, and where each begins (n + 1,)."""
    outlines_m = [each.outline_m for each in objects]
    vertices_m = np.ascontiguousarray(np.concatenate(outlines_m), np.float64)
    return vertices_m, np.array([0, *accumulate(map(len, outlines_m))])


def joined(groups: list[list[FusedObject]]) -> list[FusedObject]:
    """For each group, one object that holds all its pieces."""
    wholes, additions = [], {}
    for first, *others in groups:
        whole = first
        if others:
            parts = [part for piece in (first, *others) for part in piece.parts]
            recognitions = [each for piece in (first, *others) for each in piece.recognitions]
            whole = FusedObject(parts, first.box, first.outline_m, recognitions)
            additions[whole] = [piece.outline_m for piece in others]
        wholes.append(whole)
    if additions:
        grow(additions)
    return wholes


def grow(additions: dict[FusedObject, list[Floats]]) -> None:
    """Enlarges the outline and the box of each object, to hold other outlines."""
    groups = [[fused.outline_m, *outlines_m] for fused, outlines_m in additions.items()]
    labels = np.arange(len(groups), dtype=np.int32).repeat([sum(map(len, group)) for group in groups])
    centers_m, points_m = stacked_boxes(list(additions))[:, :2], np.zeros((3, len(labels)), np.float32)
    points_m[:2] = (np.concatenate([each for group in groups for each in group]) - centers_m.take(labels, axis=0)).T
    shapes = fit_shapes(points_m, labels, len(groups))
    shapes.boxes[:, :2] += centers_m
    starts = shapes.starts.tolist()
    for k, fused in enumerate(additions):
        fused.box, fused.outline_m = shapes.boxes[k], shapes.vertices_m[starts[k] : starts[k + 1]] + centers_m[k]
