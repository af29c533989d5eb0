"""Describes fused objects as the scene's detections, each with its place in an image."""

from collections.abc import Mapping, Sequence

import numpy as np

from masthead.geometry import Floats, heading_from_yaw
from masthead.messages import Detection, ImageBox, OrientedBox
from masthead.perception.fusion.objects import BearingOnly, FusedObject, FusedObjects
from masthead.perception.ownship import Motion

_NO_CONTOUR = np.empty((0, 2))


def report_detections(
    fused: FusedObjects,
    boxes: Sequence[ImageBox | None] | None,
    contours_px: Sequence[Floats] | None,
    track_ids: Mapping[FusedObject, int],
    motion: Motion,
) -> tuple[Detection, ...]:
    """`boxes` and `contours_px` have an item for each of the objects, if they are given."""
    count = len(fused.objects)
    in_images = zip(fused.objects, boxes or [None] * count, contours_px or [_NO_CONTOUR] * count, strict=True)
    ranged = [_ranged(o, box, contour_px, track_ids.get(o, 0), motion) for o, box, contour_px in in_images]
    return *ranged, *(_unranged(bearing, motion) for bearing in fused.bearings)


def _ranged(fused: FusedObject, box: ImageBox | None, contour_px: Floats, track_id: int, motion: Motion) -> Detection:
    bottom_m, top_m = fused.z_range_m or (None, None)
    doppler, recognition, center_m = fused.doppler_part, fused.recognition, fused.box[:2]
    _, _, length_m, width_m, yaw_rad = fused.box.tolist()
    return Detection(
        position_m=center_m,
        existence=fused.existence,
        sensors=fused.sensors,
        outline_m=fused.outline_m,
        box=OrientedBox(center_m, length_m, width_m, yaw_rad),
        label=recognition.label if recognition else "",
        score=recognition.score if recognition else 0.0,
        image_box=box,
        image_contour_px=contour_px,
        bottom_m=bottom_m,
        top_m=top_m,
        radial_speed_mps=None if doppler is None else doppler.radial_speed_mps,
        overhead=fused.overhead,
        track_id=track_id,
        stamp_ns=motion.stamp_ns(fused.viewpoint.time_s),
    )


def _unranged(bearing: BearingOnly, motion: Motion) -> Detection:
    recognition = bearing.recognition
    return Detection(
        position_m=None,
        existence=bearing.existence,
        sensors=(bearing.viewpoint.sensor,),
        label=recognition.label if recognition else "",
        score=recognition.score if recognition else 0.0,
        image_box=recognition.image_box if recognition else None,
        bearing_rad=heading_from_yaw(bearing.azimuth_rad),
        stamp_ns=motion.stamp_ns(bearing.viewpoint.time_s),
    )
