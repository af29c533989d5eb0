"""What a network says of depth.

One image cannot give metres: the same picture comes from twice the height with everything twice as far. So the
network gives a pixel's *drop*, the pixels by which the water under the thing seen lies below the horizon. The rig's
lens and height turn that into range along the ray.
"""

import numpy as np

from masthead.geometry import Floats, Lens


def range_times_drop(lens: Lens, pixels: Floats, rays: Floats, height_m: float) -> Floats:
    """In metre pixels, for `pixels` (n, 2) and their unit `rays` (n, 3), from a camera that high above the water."""
    radius = np.sqrt(((pixels[:, 0] - lens.cx_px) / lens.fx_px) ** 2 + ((pixels[:, 1] - lens.cy_px) / lens.fy_px) ** 2)
    # Off its axis a lens magnifies by radius / sin(angle), square to the radius.
    magnification: Floats = (radius + 1e-9) / (np.sqrt(rays[:, 0] ** 2 + rays[:, 1] ** 2) + 1e-9)
    return height_m * lens.fy_px * magnification
