"""Proposes hull boxes around the LiDAR returns that move with the boat.

They are only proposed, because a small boat alongside, or a quay wall passed at a steady distance, looks the same.
"""

import numpy as np
from scipy import ndimage

from masthead.geometry import Floats
from masthead.messages import HullBox, SensorKind, limits
from masthead.recordings.inspection.draft import Draft
from masthead.recordings.inspection.navigation import fix_positions_m
from masthead.recordings.inspection.ranges import returns_m

_VOXEL_M = 0.1
_REACH_M = 6.0  # from the LiDAR
_ABOVE_WATER_M = 0.15
_KEEL_M = -0.5
_MARGIN_M = 0.1
_MIN_SCANS = 6
_STEADY_SHARE = 0.9
_MOVED_M = 5.0
_JOINING_VOXELS = 2  # beams fall this far apart on a deck
_MIN_FILL = 0.6
_MIN_VOXELS = 3


def propose_hull(draft: Draft) -> None:
    positions = np.array([position_m for _, position_m in fix_positions_m(draft)])
    for entry in draft.used(SensorKind.LIDAR):
        sensor, scans_m = entry.sensor(), returns_m(entry)
        if sensor.position_m is None or len(scans_m) < _MIN_SCANS:
            continue
        pose = sensor.body_from_sensor
        boxes = _steady_boxes([pose.apply(scan_m) for scan_m in scans_m], pose.translation_m)
        if not boxes:
            continue
        fault = f"Some returns within {_REACH_M:g} m stay in the same place on every scan"
        if len(positions) and np.ptp(positions, axis=0).max() < _MOVED_M:
            advice = "No hull mask is proposed: inspect a recording made under way."
            draft.add_finding(entry.topic, f"{fault}, but the boat lay still, so they may be the berth.", advice)
            continue
        draft.hull = [*draft.hull, *boxes][: limits.MAX_HULL_BOXES]
        caveat = "" if len(positions) else ", though nothing shows that the boat moved"
        advice = "Uncomment those boxes under `hull` that are the boat itself. Until then they show as obstacles."
        draft.add_finding(entry.topic, f"{fault}{caveat}.", advice)


def _steady_boxes(scans_m: list[Floats], lidar_m: Floats) -> list[HullBox]:
    corner_m, side = lidar_m - _REACH_M, round(2 * _REACH_M / _VOXEL_M)
    counts, ever_hit = np.zeros((side,) * 3, np.int16), np.zeros((side,) * 3, bool)
    for points_m in scans_m:
        near = (np.abs(points_m - lidar_m).max(axis=1) < _REACH_M - _VOXEL_M) & (points_m[:, 2] > _ABOVE_WATER_M)
        hit = np.zeros_like(ever_hit)
        hit[tuple(((points_m[near] - corner_m) / _VOXEL_M).astype(int).T)] = True
        counts += ndimage.maximum_filter(hit, 3)  # range noise carries a return into the next voxel
        ever_hit |= hit
    steady = ever_hit & (counts >= _STEADY_SHARE * len(scans_m))
    labels, _ = ndimage.label(ndimage.maximum_filter(steady, 2 * _JOINING_VOXELS + 1))
    voxels, owners = np.argwhere(steady), labels[steady]
    pieces = [piece for owner in np.unique(owners) for piece in _split(voxels[owners == owner])]
    pieces = sorted((piece for piece in pieces if len(piece) >= _MIN_VOXELS), key=len, reverse=True)
    return [_box(corner_m + piece * _VOXEL_M) for piece in pieces]


def _box(corners_m: Floats) -> HullBox:
    low_m, high_m = corners_m.min(axis=0) - _MARGIN_M, corners_m.max(axis=0) + _VOXEL_M + _MARGIN_M
    if low_m[2] < _ABOVE_WATER_M + _VOXEL_M:  # the hull continues down into the water, where no points were kept
        low_m[2] = _KEEL_M
    return HullBox(min_m=tuple(np.round(low_m, 2) + 0.0), max_m=tuple(np.round(high_m, 2) + 0.0))


def _split(voxels: Floats) -> list[Floats]:
    """Split a group of voxels in half until each box is well filled, so water between two hulls is not masked."""
    plan = (voxels[:, :2] - voxels[:, :2].min(axis=0)).astype(int)
    extent = plan.max(axis=0) + 1
    covered = np.zeros(extent, bool)
    covered[tuple(plan.T)] = True
    if ndimage.maximum_filter(covered, 2 * _JOINING_VOXELS + 1).mean() >= _MIN_FILL:
        return [voxels]
    axis = int(extent.argmax())
    low = plan[:, axis] < extent[axis] // 2
    return [*_split(voxels[low]), *_split(voxels[~low])]
