"""Detects multipath echoes, which travelled twice between the own boat and a strong target."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc

_BEARING_COS = math.cos(math.radians(3))
_RANGE_M, _RANGE_SHARE = 1.5, 0.03
_DOPPLER_MPS = 0.4
_WEAKER_DB = 3.0
_STRONGEST_CLUSTERS, _STRONGEST_RETURNS = 64, 512  # only these are taken as sources, which bounds the cost


def doubled_echoes(boxes: Floats, raw_doppler_mps: Floats, power_db: Floats) -> Flags:
    """Flags the clusters on a stronger one's bearing, at twice its range and with twice its Doppler."""
    return _doubled(boxes, raw_doppler_mps, power_db, np.ones(len(boxes), np.bool_), _STRONGEST_CLUSTERS)


def doubled_returns(points_m: Floats32, raw_doppler_mps: Floats, power_db: Floats, is_asked: Flags) -> Flags:
    """The same for the single returns that are asked about. An echo of a wall is not in line with the wall's centre."""
    return _doubled(points_m.T.astype(np.float64, order="C"), raw_doppler_mps, power_db, is_asked, _STRONGEST_RETURNS)


def _doubled(places_m: Floats, doppler_mps: Floats, power_db: Floats, is_asked: Flags, source_count: int) -> Flags:
    sources, is_echo = (-power_db).argsort(kind="stable")[:source_count], is_asked.copy()
    _keep_echoes(places_m, np.hypot(places_m[:, 0], places_m[:, 1]), doppler_mps, power_db, sources, is_echo)
    return is_echo


@kernel_no_alloc
def _keep_echoes(places: Floats, ranges: Floats, doppler: Floats, power: Floats, sources: Ints, is_echo: Flags) -> None:
    """Clears the flag of each place that has no source."""
    for k in range(len(places)):
        if not is_echo[k]:
            continue
        is_echo[k] = False
        for source in sources:
            dot = places[k, 0] * places[source, 0] + places[k, 1] * places[source, 1]
            is_echo[k] |= (
                (dot > _BEARING_COS * ranges[k] * ranges[source])
                & (abs(ranges[k] - 2 * ranges[source]) < _RANGE_M + _RANGE_SHARE * ranges[k])
                & (abs(doppler[k] - 2 * doppler[source]) < _DOPPLER_MPS)
                & (power[k] < power[source] - _WEAKER_DB)
            )
