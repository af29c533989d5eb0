"""Occlusion: the areas that a LiDAR could not see because something nearer was in the way."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import inlined, kernel
from masthead.perception.kernels import fast_atan2, fast_max, fast_min, u32
from masthead.perception.measurements import Measurements

_SECTORS = 900
_MARGIN_M = 1.0


@dataclass(frozen=True, eq=False)
class Shadows:
    sensor_m: Floats
    nearest_m: Floats32
    """The range of the nearest return in each sector of azimuth or its two neighbours."""
    furthest_m: float
    own_mps: Floats

    @staticmethod
    def of(scan: Measurements, own_mps: Floats) -> "Shadows":
        return Shadows(scan.viewpoint.position_m, *_nearest(scan.returns_m, scan.is_clutter), own_mps)

    def hides(self, position_m: Floats, radius_m: float) -> bool:
        return _hides(self.nearest_m, position_m[0] - self.sensor_m[0], position_m[1] - self.sensor_m[1], radius_m)

    def touches(self, outline_m: Floats) -> bool:
        """Whether a shadow's edge may be what ends this outline."""
        return any(self.hides(vertex_m, 0.0) for vertex_m in outline_m)


@inlined
def sector(x: float, y: float) -> int:
    step = np.int32((fast_atan2(np.float32(y), np.float32(x)) / math.tau + 1) * _SECTORS)
    return step - _SECTORS * (step >= _SECTORS)  # type: ignore[return-value]


@inlined
def in_shadow(nearest: Floats32, x: float, y: float) -> bool:
    return bool(nearest[sector(x, y)] < math.hypot(x, y) - _MARGIN_M)


@kernel
def _hides(nearest: Floats32, x: float, y: float, radius: float) -> bool:
    scale = max(1 - radius / max(math.hypot(x, y), 0.1), 1e-3)
    return in_shadow(nearest, scale * x, scale * y)


@kernel
def _nearest(points: Floats32, is_clutter: Flags) -> tuple[Floats32, float]:
    squares, furthest = np.full(_SECTORS, np.inf, np.float32), 0.0
    x, y, sectors = points[0], points[1], np.empty(points.shape[1], np.int32)
    for i in range(len(x)):
        sectors[i] = sector(x[i], y[i])
    for i in range(len(x)):
        if not is_clutter[i]:
            squares[u32(sectors[i])] = fast_min(x[i] * x[i] + y[i] * y[i], squares[u32(sectors[i])])
            furthest = fast_max(furthest, np.float64(x[i] * x[i] + y[i] * y[i]))
    return np.sqrt(np.minimum(squares, np.minimum(np.roll(squares, 1), np.roll(squares, -1)))), math.sqrt(furthest)
