"""Updates tracks with bearings that have no range.

A bearing never starts a track. It updates a confirmed track only if no other could be its source.
"""

import math

import numpy as np

from masthead.perception.measurements import Measurements
from masthead.perception.tracking.filter import position_variances_m2, update_bearing
from masthead.perception.tracking.targets import Targets

_GATE_SIGMAS = 2.5
_INDEPENDENT_AFTER_S = 0.5  # a camera's bearing error is correlated from frame to frame
_MAX_BEARINGS = 200


def apply_bearings(targets: Targets, scan: Measurements, time_s: float) -> None:
    rows, view = targets.lifecycles["is_confirmed"].nonzero()[0], scan.viewpoint
    filters, sensor_m, lead_s = targets.filters.take(rows), complex(*view.position_m), float(view.time_s - time_s)
    offsets_m = filters["position_m"] + lead_s * filters["velocity_mps"] - sensor_m
    range_m = np.maximum(np.abs(offsets_m), 1.0)
    sigmas_rad = np.hypot(view.bearing_sigma_rad, targets.summaries["length_m"][rows] / 4 / range_m)
    bearings_rad = scan.bearings_rad[:_MAX_BEARINGS]
    errors_rad = (bearings_rad[:, None] - np.angle(offsets_m) + math.pi) % math.tau - math.pi
    gated = errors_rad**2 < _GATE_SIGMAS**2 * (sigmas_rad**2 + position_variances_m2(filters) / range_m**2)
    unambiguous = gated & (gated.sum(axis=0) == 1) & (gated.sum(axis=1, keepdims=True) == 1)
    for bearing, k in np.argwhere(unambiguous & (time_s - filters["last_bearing_s"] >= _INDEPENDENT_AFTER_S)).tolist():
        update_bearing(targets.filters[rows[k]], bearings_rad.item(bearing), sigmas_rad.item(k), sensor_m, lead_s)
        targets.filters["last_bearing_s"][rows[k]] = time_s
    targets.summarize()
