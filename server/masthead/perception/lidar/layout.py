"""Turns a LiDAR's pattern and the boat's hull into tables of where its beams go."""

import math

import numpy as np
from scipy.ndimage import binary_dilation, minimum_filter1d

from masthead.geometry import Flags, Floats, Floats32, Pose
from masthead.perception.coverage import BINS_PER_SLOPE, MAX_SLOPE, BeamLayout
from masthead.perception.lidar.data_sheet import DENSE_BEAMS_PER_DEG2, ROUND_FIELD_DEG, SPARSE_BEAMS_PER_DEG2
from masthead.perception.lidar.pattern import ELEVATION_BINS, Pattern

_SWEEP_MARGIN_DEG = 3  # the view's edges are swept first and last, while the boat turns
_LEAST_FIELD_DEG = 7.0  # Every Livox sees this far above and below its horizon.
_SPARSE_SCANS, _DENSE_SCANS = 4, 2
_EDGES_DEG = np.degrees(np.arctan(np.linspace(-MAX_SLOPE, MAX_SLOPE, 2 * MAX_SLOPE * BINS_PER_SLOPE + 1)))
_ELEVATIONS_DEG, _AZIMUTHS_DEG = np.ogrid[-89.5:90, -179.5:180]


def lay_out(pattern: Pattern, behind_hull: Flags) -> BeamLayout:
    """A pattern that is not known yet is taken for a sparse one that does not repeat."""
    sheet = pattern.sheet
    seen_deg = (np.flatnonzero(pattern.elevations) + 0.5) * (180 / ELEVATION_BINS) - 90
    low_deg, high_deg = sheet.vertical_fov_deg or (
        seen_deg.min(initial=-_LEAST_FIELD_DEG),
        seen_deg.max(initial=_LEAST_FIELD_DEG),
    )
    open_directions = minimum_filter1d(pattern.azimuths, 2 * _SWEEP_MARGIN_DEG + 1, mode="wrap") & ~behind_hull
    if pattern.has_rows:
        rows_deg = seen_deg
        if sheet.vertical_fov_deg and sheet.resolution_deg:
            rows_deg = _declared_rows_deg(sheet.vertical_fov_deg, sheet.resolution_deg[1], seen_deg)
        beams_below, low_deg = np.searchsorted(rows_deg, _EDGES_DEG), rows_deg.min(initial=high_deg)
    else:
        per_rad_deg = math.degrees(pattern.beams_per_deg2 or SPARSE_BEAMS_PER_DEG2)
        beams_below = per_rad_deg * (np.clip(_EDGES_DEG, low_deg, high_deg) - low_deg)
        if sheet.fov_deg and sheet.fov_deg < ROUND_FIELD_DEG:
            open_directions &= np.hypot(_ELEVATIONS_DEG, pattern.off_center_deg) < sheet.fov_deg / 2 - _SWEEP_MARGIN_DEG
    lowest, highest = np.tan(np.radians(np.clip([low_deg, high_deg], _EDGES_DEG[0], _EDGES_DEG[-1]))).tolist()
    scans = 1 if pattern.has_rows else _DENSE_SCANS if pattern.beams_per_deg2 >= DENSE_BEAMS_PER_DEG2 else _SPARSE_SCANS
    return BeamLayout(beams_below.astype(np.float32), not pattern.has_rows, scans, lowest, highest, open_directions)


def _declared_rows_deg(field_deg: tuple[float, float], spacing_deg: float, seen_deg: Floats) -> Floats:
    """The declared rows, moved to where their returns came from. One unit's rows can be half a degree off."""
    rows_deg = np.linspace(*field_deg, round((field_deg[1] - field_deg[0]) / spacing_deg) + 1)
    nearest = np.searchsorted((rows_deg[1:] + rows_deg[:-1]) / 2, seen_deg)
    offsets_deg = seen_deg - rows_deg[nearest]
    matched = np.abs(offsets_deg) < spacing_deg / 2
    counts = np.bincount(nearest[matched], minlength=len(rows_deg))
    if not counts.any():
        return rows_deg
    means_deg = np.bincount(nearest[matched], offsets_deg[matched], len(rows_deg))[counts > 0] / counts[counts > 0]
    return np.sort(rows_deg + np.interp(rows_deg, rows_deg[counts > 0], means_deg))


def directions_into(boxes_m: Floats32, body_from_housing: Pose) -> Flags:
    """The directions that the hull's boxes block, as (180, 360) degrees.

    A box that contains the scanner blocks nothing here. Its returns block their own directions instead.
    """
    blocked = np.zeros((180, 360), np.bool_)
    if not len(boxes_m):
        return blocked
    elevation, azimuth = np.radians(np.broadcast_arrays(_ELEVATIONS_DEG, _AZIMUTHS_DEG))
    rays = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    rays = np.tensordot(body_from_housing.rotation, rays, 1) + 1e-12
    for corners_m in boxes_m.reshape(-1, 2, 3) - body_from_housing.translation_m:
        crossings = corners_m[:, :, None, None] / rays
        entry, leaving = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
        blocked |= (entry > 1e-3) & (entry < leaving)
    grown: Flags = binary_dilation(blocked)
    return grown
