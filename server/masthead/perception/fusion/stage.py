"""Fuses one frame's measurements: first those with a range, by overlap, and then the objects in each image."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from masthead.perception.fusion.objects import BearingOnly, FusedObject, FusedObjects, grow, stacked_boxes
from masthead.perception.fusion.recognition import add_image_objects
from masthead.perception.measurements import Measurements, Observation, Shape, Viewpoint
from masthead.perception.shapes import nearest_boxes

MAX_OBJECTS = 2000
_TOUCHING_M = 0.2
_GATE_SIGMAS = 2.5
_LIKELY_SPEED_MPS = 5.0
_BEARING_EXISTENCE = 0.3
_FAR_LONGER_RATIO, _FAR_LONGER_M = 2.0, 5.0


def fuse(measurements: Sequence[Measurements]) -> FusedObjects:
    objects, bearings = _fuse_ranged(measurements), []
    for each in measurements:
        if each.image_objects is not None:
            objects, unranged = add_image_objects(objects, each.viewpoint, each.image_objects)
            bearings += unranged
    for each in measurements:
        bearings += [BearingOnly(each.viewpoint, yaw_rad, _BEARING_EXISTENCE) for yaw_rad in each.bearings_rad.tolist()]
    return FusedObjects(objects, bearings)


def _fuse_ranged(measurements: Sequence[Measurements]) -> list[FusedObject]:
    """Each observation joins the nearest object from a more exact or newer scan, or else starts a new object."""
    groups: dict[tuple[Shape, Viewpoint], list[Observation]] = defaultdict(list)
    reports: list[FusedObject] = []
    for each in measurements:
        for observation in each.observations:
            if observation.is_report:  # The tracker matches it, by velocity as well as by position.
                reports.append(FusedObject([observation], observation.box, observation.outline_m))
            else:
                groups[observation.shape, observation.viewpoint].append(observation)
    objects: list[FusedObject] = []
    overhead: list[FusedObject] = []
    for shape, viewpoint in sorted(groups, key=lambda group: (group[0], -group[1].time_s)):
        group, joining = groups[shape, viewpoint], defaultdict(list)
        overhead += [FusedObject([o], o.box, o.outline_m, tracked=False) for o in group if o.overhead]
        observations = [observation for observation in group if not observation.overhead]
        for observation, owner in zip(observations, _owners(viewpoint, observations, objects), strict=True):
            if owner >= 0:
                joining[objects[owner]].append(observation)
            elif len(objects) < MAX_OBJECTS:
                objects.append(FusedObject([observation], observation.box, observation.outline_m))
        _absorb(joining)
    return objects + reports[:MAX_OBJECTS] + overhead[:MAX_OBJECTS]


def _owners(view: Viewpoint, observations: list[Observation], objects: list[FusedObject]) -> list[int]:
    """For each observation, the index of the object that it touches within its error, or -1."""
    if not objects or not observations:
        return [-1] * len(observations)
    boxes = stacked_boxes(observations)
    range_m = np.hypot(boxes[:, 0] - view.position_m[0], boxes[:, 1] - view.position_m[1])
    moved_m = _LIKELY_SPEED_MPS * abs(view.time_s - objects[0].viewpoint.time_s)
    reach_m = _TOUCHING_M + moved_m + _GATE_SIGMAS * np.hypot(view.range_sigma_m, view.bearing_sigma_rad * range_m)
    owners: list[int] = nearest_boxes(boxes, reach_m, stacked_boxes(objects)).tolist()
    return owners


def _absorb(joining: Mapping[FusedObject, list[Observation]]) -> None:
    """Each object takes in its observations in turn. The objects that one turn enlarges are fitted together."""
    for fused, observations in joining.items():
        fused.add_parts(observations)
    for turn in range(max(map(len, joining.values()), default=0)):
        joining = {fused: observations for fused, observations in joining.items() if turn < len(observations)}
        if additions := {f: [each[turn].outline_m] for f, each in joining.items() if _adds_to_shape(each[turn], f)}:
            grow(additions)


def _adds_to_shape(observation: Observation, fused: FusedObject) -> bool:
    """An equally exact sensor adds to the shape. A coarser one does so only if it shows a far larger object."""
    if observation.shape is fused.shape:
        return observation.viewpoint.sensor != fused.viewpoint.sensor
    return observation.box.item(2) > _FAR_LONGER_RATIO * fused.box.item(2) + _FAR_LONGER_M
