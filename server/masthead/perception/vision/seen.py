"""A frame's objects, with what the cameras add to them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Floats
from masthead.messages import DepthMap, Detection, Horizon, ImageBox, WaterMask
from masthead.perception.camera import Band, View, image_boxes, image_contours
from masthead.perception.fusion import FusedObject
from masthead.perception.look import Look

_UNOUTLINED = None, np.empty((0, 2))


@dataclass(frozen=True, eq=False)
class Picture:
    """An image, and what is known of it before the network answers."""

    view: View
    horizon: Horizon
    band: Band | None
    pending: Callable[[], NetworkOutput] | None


@dataclass
class Seen:
    objects: list[FusedObject]
    unranged: list[Detection] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    water_masks: list[WaterMask] = field(default_factory=list)
    depth_maps: list[DepthMap] = field(default_factory=list)
    _in_images: dict[FusedObject, tuple[ImageBox | None, Floats]] = field(default_factory=dict)

    def outline_in(self, pictures: Iterable[Picture]) -> None:
        """Finds each object's box and contour."""
        views = [picture.view for picture in pictures]
        boxes = image_boxes(self.objects, views)
        outlines = zip(boxes, image_contours(self.objects, boxes, views), strict=True)
        self._in_images = dict(zip(self.objects, outlines, strict=True))

    def detections(self, track_ids: Mapping[FusedObject, int]) -> list[Detection]:
        ranged = [o.detection(*self._in_images.get(o, _UNOUTLINED), track_ids.get(o, 0)) for o in self.objects]
        return ranged + self.unranged
