"""Detects multipath echoes, which travelled twice between the own boat and a strong target."""

import math

import numpy as np

from masthead.geometry import Flags, Floats

_BEARING_RAD = math.radians(3)
_RANGE_M = 1.5
_DOPPLER_MPS = 0.4
_WEAKER_DB = 3.0
_STRONGEST = 64  # only these are taken as sources, which bounds the cost


def doubled_echoes(boxes: Floats, raw_doppler_mps: Floats, power_db: Floats) -> Flags:
    """Flags the clusters on a stronger one's bearing, at twice its range and with twice its Doppler."""
    range_m, bearing_rad = np.hypot(boxes[:, 0], boxes[:, 1]), np.arctan2(boxes[:, 1], boxes[:, 0])
    sources = np.argsort(-power_db, kind="stable")[:_STRONGEST, None]
    matches = (
        (np.cos(bearing_rad - bearing_rad[sources]) > math.cos(_BEARING_RAD))
        & (np.abs(range_m - 2 * range_m[sources]) < _RANGE_M + 0.03 * range_m)
        & (np.abs(raw_doppler_mps - 2 * raw_doppler_mps[sources]) < _DOPPLER_MPS)
        & (power_db < power_db[sources] - _WEAKER_DB)
    )
    return np.asarray(matches.any(axis=0))
