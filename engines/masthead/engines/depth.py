"""Converts the network's depth output to range.

One image has no metric scale: a camera twice as high sees the same picture if everything is twice as far. So the
network predicts each pixel's *drop*: how many pixels below the horizon the water lies, directly under the point that
the pixel shows. Range along the ray is inversely proportional to the drop, by a factor from the lens and its height.
"""

import numpy as np

from masthead.geometry import Floats, Lens


def range_times_drop(lens: Lens, pixels: Floats, rays: Floats, height_m: float) -> Floats:
    """Returns that factor in metre-pixels, for `pixels` (n, 2) and their unit `rays` (n, 3). Height is above water."""
    radius = np.sqrt(((pixels[:, 0] - lens.cx_px) / lens.fx_px) ** 2 + ((pixels[:, 1] - lens.cy_px) / lens.fy_px) ** 2)
    # Off its axis, a lens's tangential magnification is radius / sin(angle).
    magnification: Floats = (radius + 1e-9) / (np.sqrt(rays[:, 0] ** 2 + rays[:, 1] ** 2) + 1e-9)
    return height_m * lens.fy_px * magnification
