"""Detects multipath echoes, which travelled twice between the own boat and a strong target."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc

_BEARING_COS = math.cos(math.radians(3))
_RANGE_M, _RANGE_SHARE = 1.5, 0.03
_DOPPLER_MPS = 0.4
_CLUSTER_WEAKER_DB = 3.0
# A wall offers many sources, and one may be strong by chance. So a return must show the whole loss of twice the range.
_RETURN_WEAKER_DB = 40 * math.log10(2)
_STRONGEST_CLUSTERS, _STRONGEST_RETURNS = 64, 512  # only these are taken as sources, which bounds the cost


def doubled_echoes(boxes: Floats, raw_doppler_mps: Floats, power_db: Floats) -> Flags:
    """Flags the clusters on a stronger one's bearing, at twice its range and with twice its Doppler."""
    is_asked = np.ones(len(boxes), np.bool_)
    return _doubled(boxes, raw_doppler_mps, power_db, is_asked, _STRONGEST_CLUSTERS, _CLUSTER_WEAKER_DB)


def doubled_returns(points_m: Floats32, raw_doppler_mps: Floats, power_db: Floats, is_asked: Flags) -> Flags:
    """The same for the single returns that are asked about. An echo of a wall is not in line with the wall's centre."""
    places_m = points_m.T.astype(np.float64, order="C")
    return _doubled(places_m, raw_doppler_mps, power_db, is_asked, _STRONGEST_RETURNS, _RETURN_WEAKER_DB)


def _doubled(
    places_m: Floats, doppler_mps: Floats, power_db: Floats, is_asked: Flags, source_count: int, weaker_db: float
) -> Flags:
    sources, is_echo = (-power_db).argsort(kind="stable")[:source_count], is_asked.copy()
    _keep_echoes(places_m, np.hypot(places_m[:, 0], places_m[:, 1]), doppler_mps, power_db, sources, weaker_db, is_echo)
    return is_echo


@kernel_no_alloc
def _keep_echoes(
    places: Floats, ranges: Floats, doppler: Floats, power: Floats, sources: Ints, weaker_db: float, is_echo: Flags
) -> None:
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
                & (power[k] < power[source] - weaker_db)
            )
