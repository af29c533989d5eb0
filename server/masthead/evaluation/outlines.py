"""A simulated world as seen from above: its solids, and the open water between them."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from masthead.geometry import Floats
from masthead.sim import Body, Sea, World

_PIXEL_M = 0.1
_SUBPIXEL_BITS = 4


def solid_outlines_m(bodies: Iterable[Body], time_s: float, below_m: float = math.inf) -> list[Floats]:
    """The convex outline, from above, of each of the bodies' solids that reaches below a height."""
    outlines_m: list[Floats] = []
    for body in bodies:
        pose = body.pose_at(Sea(), time_s)
        low = [solid for solid in body.shape.solids if solid.vertices_m[:, 2].min() < below_m]
        outlines_m += [cv2.convexHull(pose.apply(solid.vertices_m)[:, :2].astype(np.float32))[:, 0] for solid in low]
    return outlines_m


def distance_m(points_m: Floats, outlines_m: list[Floats]) -> float:
    """From the nearest point to the nearest outline. It is negative inside."""
    points = points_m.tolist()
    return -max((cv2.pointPolygonTest(o, p, measureDist=True) for o in outlines_m for p in points), default=-math.inf)


class OpenWater:
    """The water that has no solid in it or over it, at one time."""

    def __init__(self, world: World, time_s: float) -> None:
        self._solids_m = solid_outlines_m(world.bodies, time_s)

    def under_m2(self, outline_m: Floats) -> float:
        area_m2 = cv2.contourArea((outline_m - outline_m[0]).astype(np.float32))
        if area_m2 < _PIXEL_M**2:
            return 0.0
        corner_m = outline_m.min(axis=0)
        width, height = (np.ptp(outline_m, axis=0) / _PIXEL_M + 2).astype(int)

        def fill(polygon_m: Floats, value: int) -> None:
            corners = np.rint((polygon_m - corner_m) / _PIXEL_M * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillConvexPoly(mask, corners, (value,), shift=_SUBPIXEL_BITS)

        mask = np.zeros((height, width), np.uint8)
        fill(outline_m, 1)
        for solid_m in self._solids_m:
            fill(solid_m, 0)
        return min(int(mask.sum()) * _PIXEL_M**2, area_m2)
