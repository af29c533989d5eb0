"""Reads the times of a cloud's points. Drivers count seconds to nanoseconds, from the stamp or from 1970."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats32

_MAX_SWEEP_S = 0.5
_UNITS_S = 1.0, 1e-3, 1e-6, 1e-9
_SAME_DATE = 1e-4  # of the time since 1970, which is two days
_NARROW_RAD = 0.2


def time_offsets_s(times: NDArray[Any] | None, xyz_m: Floats32, stamp_ns: int) -> Floats32 | None:
    """Seconds after the stamp, or None if the times say nothing."""
    if times is None:
        return None
    returned = np.isfinite(xyz_m[:, 0]) & xyz_m.any(axis=1) & np.isfinite(times)  # missing returns carry time 0
    if not returned.any():
        return None
    first, last = times[returned].min(), times[returned].max()
    units_s = [unit_s for unit_s in _UNITS_S if 0 < (float(last) - float(first)) * unit_s <= _MAX_SWEEP_S]
    if not units_s:
        return None
    # A sweep's plausible length shows the unit, unless its returns all came within a moment.
    since_1970 = [unit_s for unit_s in units_s if abs(float(first) * unit_s * 1e9 - stamp_ns) < _SAME_DATE * stamp_ns]
    is_brief = len(units_s) > 1 and times.dtype.kind == "u" and _is_narrow(xyz_m[returned])
    unit_s = since_1970[0] if since_1970 else units_s[-1 if is_brief else 0]
    first_s = float(first) * unit_s
    start_s = next((s for s in (first_s, first_s - stamp_ns * 1e-9) if abs(s) <= _MAX_SWEEP_S), 0.0)
    offsets_s: Floats32 = ((np.where(returned, times, first) - first) * unit_s + start_s).astype(np.float32)
    return offsets_s


def _is_narrow(xyz_m: Floats32) -> bool:
    """Whether the returns lie in one narrow arc. Whole numbers that span so little are then nanoseconds."""
    rays = xyz_m[:, 0] + 1j * xyz_m[:, 1]
    return bool(np.ptp(np.angle(rays * rays[0].conjugate())) < _NARROW_RAD)
