"""Updates tracks with bearings that have no range.

A bearing never starts a track. It updates a track only if no other track could be its source.
"""

import math

import numpy as np

from masthead.perception.measurements import Measurements
from masthead.perception.tracking.filter import Bearing
from masthead.perception.tracking.target import Target

_GATE_SIGMAS = 2.5
_INDEPENDENT_AFTER_S = 0.5  # a camera's bearing error is correlated from frame to frame
_MAX_BEARINGS = 200


def apply_bearings(targets: list[Target], scan: Measurements, time_s: float) -> None:
    if not targets or not len(scan.bearings_rad):
        return
    view, lead_s = scan.viewpoint, scan.viewpoint.time_s - time_s
    offsets_m = (np.array([target.filter.position_at(lead_s) for target in targets]) - view.position_m) @ (1, 1j)
    range_m = np.maximum(np.abs(offsets_m), 1.0)
    sigmas_rad = np.hypot(view.bearing_sigma_rad, np.array([t.extent.length_m / 4 for t in targets]) / range_m)
    variances_m2 = np.array([target.filter.covariance[:2, :2].trace() for target in targets])
    bearings_rad = scan.bearings_rad[:_MAX_BEARINGS]
    errors_rad = (bearings_rad[:, None] - np.angle(offsets_m) + math.pi) % math.tau - math.pi
    gated = errors_rad**2 < _GATE_SIGMAS**2 * (sigmas_rad**2 + variances_m2 / range_m**2)
    unambiguous = gated & (gated.sum(axis=0) == 1) & (gated.sum(axis=1, keepdims=True) == 1)
    for bearing, index in np.argwhere(unambiguous).tolist():
        target = targets[index]
        if time_s - target.last_bearing_s >= _INDEPENDENT_AFTER_S:
            target.filter.update_bearing(Bearing(bearings_rad[bearing], sigmas_rad[index], view.position_m, lead_s))
            target.last_bearing_s = time_s
