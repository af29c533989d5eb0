"""Joins the network's boxes with the objects that other sensors ranged. Neither is dropped for lacking the other."""

import math

import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import heading_from_yaw
from masthead.messages import Detection, ImageBox, SensorKind
from masthead.perception.camera import View
from masthead.perception.fusion import FusedObject, Recognition, joined
from masthead.perception.look import Observation, Viewpoint
from masthead.perception.vision.boxes import LIKELY_EXISTENCE, Boxes
from masthead.perception.vision.marks import Nearness
from masthead.perception.vision.matching import match_boxes

_BEARING_SIGMA_RAD = math.radians(0.4)
_MIN_RANGE_SIGMA = 0.05  # of the range


def recognize(
    view: View,
    output: NetworkOutput,
    classes: tuple[str, ...],
    boxes: Boxes,
    feet: Nearness,
    objects: list[FusedObject],
) -> tuple[list[FusedObject], list[Detection]]:
    """All the objects, with those that only this camera sees, and the boxes that have a bearing but no range."""
    eye_m, azimuth_rad = view.world_from_camera.translation_m[:2], boxes.feet.azimuth_rad
    feet, existence = feet[boxes.host], output.existence[boxes.index]
    own_host = boxes.host == np.arange(len(existence))
    matches = match_boxes(objects, eye_m, azimuth_rad, boxes.half_width_rad, feet, existence * own_host)
    wholes = {box: joined(parts) for box, parts in matches.items()}
    heirs = {part: wholes[box] for box, parts in matches.items() for part in parts}
    objects, unranged = list(dict.fromkeys(heirs.get(fused, fused) for fused in objects)), []

    distance_m, labels, scores = feet.distance_m(), output.classes.tolist(), output.scores.tolist()
    is_ranged, corners_px, existences = feet.is_ranged.tolist(), boxes.corners_px.tolist(), existence.tolist()
    for box, index in enumerate(boxes.index.tolist()):
        image_box = ImageBox(*corners_px[box], sensor=view.sensor)  # type: ignore[misc]
        seen = Recognition(classes[labels[index]], scores[index], existences[box], output.appearance[index], image_box)
        tracked = bool(own_host[box] and seen.existence >= LIKELY_EXISTENCE)
        if box in matches:
            wholes[box].tracked |= tracked
            wholes[box].recognitions.append(seen)
        elif is_ranged[box]:
            sigma_m = max(feet.sigma_per_m[box] * distance_m[box], _MIN_RANGE_SIGMA) * distance_m[box]
            viewpoint = Viewpoint(view.sensor, SensorKind.CAMERA, view.time_s, eye_m, sigma_m, _BEARING_SIGMA_RAD)
            part = _facing(viewpoint, azimuth_rad[box], boxes.half_width_rad[box], distance_m[box], seen.existence)
            objects.append(FusedObject([part], part.box, part.outline_m, [seen], tracked))
        else:
            bearing_rad = heading_from_yaw(azimuth_rad[box])
            unranged.append(
                Detection(
                    None, seen.existence, (view.sensor,), label=seen.label, score=seen.score, image_box=image_box,
                    bearing_rad=bearing_rad,
                )
            )  # fmt: skip
    return objects, unranged


def _facing(
    viewpoint: Viewpoint, azimuth_rad: float, half_rad: float, distance_m: float, existence: float
) -> Observation:
    """A camera sees how wide a thing is, and not how deep. So its outline is a line, square to the bearing."""
    cos, sin, half_m = math.cos(azimuth_rad), math.sin(azimuth_rad), distance_m * math.tan(min(half_rad, 1.3))
    x_m, y_m = viewpoint.position_m[0] + distance_m * cos, viewpoint.position_m[1] + distance_m * sin
    outline_m = np.array([[x_m + half_m * sin, y_m - half_m * cos], [x_m - half_m * sin, y_m + half_m * cos]])
    yaw_rad = azimuth_rad % math.pi - math.pi / 2
    return Observation(viewpoint, np.array([x_m, y_m, 2 * half_m, 0.0, yaw_rad]), outline_m, existence)
