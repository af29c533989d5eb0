"""Cuts a radar's cluster that bends round water into parts, so that no outline covers a basin or the own boat."""

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel

_MIN_RETURNS = 4
_BAY_M = 1.0  # how far from its returns an outline may reach, beside the error of their bearings


@kernel
def cut_bays(points: Floats32, labels: Ints, is_still: np.ndarray, bearing_sigma: float) -> Floats:
    """Changes `labels` in place. Returns, for each label, the length of the cluster that it was cut from, or 0.

    Only what `is_still` is cut. A vessel shows only its near sides, and must stay whole.
    """
    count, order = len(is_still), np.argsort(labels, kind="mergesort")
    starts, whole_lengths = np.searchsorted(labels[order], np.arange(count + 1)), np.zeros(count + len(labels))
    for label in np.flatnonzero(is_still):
        pending = [order[starts[label] : starts[label + 1]]]
        while pending:
            members = pending.pop()
            if len(members) < _MIN_RETURNS:
                continue
            places = points[0][members] + 1j * points[1][members]
            offsets = places - places.mean()
            turned = offsets * np.exp(-0.5j * np.angle((offsets * offsets).sum()))
            if _has_bay(turned, _BAY_M + bearing_sigma * abs(places.mean())):
                whole_lengths[label] = whole_lengths[count] = max(whole_lengths[label], np.ptp(turned.real))
                labels[members[turned.real > 0]], count = count, count + 1
                pending.append(members[turned.real > 0])
                pending.append(members[turned.real <= 0])
    return whole_lengths[:count]


@kernel
def _has_bay(turned: np.ndarray, reach: float) -> bool:
    """Whether there is no return near the middle of two of the outermost ones. The long axis is the real one."""
    if np.ptp(turned.imag) < 1.5 * reach:
        return False
    ends = turned[np.array([turned.real.argmin(), turned.imag.argmin(), turned.real.argmax(), turned.imag.argmax()])]
    for first in range(4):
        for second in range(first):
            middle = (ends[first] + ends[second]) / 2
            if np.abs(turned - middle).min() > reach:
                return True
    return False
