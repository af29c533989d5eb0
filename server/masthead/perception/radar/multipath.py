"""Detects multipath echoes, which travelled twice between the own boat and a strong target."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc

_BEARING_COS = math.cos(math.radians(3))
_RANGE_M, _RANGE_SHARE = 1.5, 0.03
_DOPPLER_MPS = 0.4
_WEAKER_DB = 3.0
_STRONGEST = 64  # only these are taken as sources, which bounds the cost


def doubled_echoes(boxes: Floats, raw_doppler_mps: Floats, power_db: Floats) -> Flags:
    """Flags the clusters on a stronger one's bearing, at twice its range and with twice its Doppler."""
    sources, is_echo = (-power_db).argsort(kind="stable")[:_STRONGEST], np.zeros(len(boxes), np.bool_)
    _flag_echoes(boxes, np.hypot(boxes[:, 0], boxes[:, 1]), raw_doppler_mps, power_db, sources, is_echo)
    return is_echo


@kernel_no_alloc
def _flag_echoes(boxes: Floats, ranges: Floats, doppler: Floats, power: Floats, sources: Ints, is_echo: Flags) -> None:
    for source in sources:
        for k in range(len(boxes)):
            dot = boxes[k, 0] * boxes[source, 0] + boxes[k, 1] * boxes[source, 1]
            is_echo[k] |= (
                (dot > _BEARING_COS * ranges[k] * ranges[source])
                & (abs(ranges[k] - 2 * ranges[source]) < _RANGE_M + _RANGE_SHARE * ranges[k])
                & (abs(doppler[k] - 2 * doppler[source]) < _DOPPLER_MPS)
                & (power[k] < power[source] - _WEAKER_DB)
            )
