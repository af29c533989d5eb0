"""Finds the cells in which a LiDAR's beams would have hit the smallest obstacle."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.perception.kernels import f32, fast_atan2, kernel
from masthead.perception.look import Beams


def mark_clear(
    free_until_s: Floats,
    until_s: float,
    scanner_cells: Floats,
    resolution_m: float,
    beams: Beams,
    obstacle_m: float,
) -> None:
    """`scanner_cells` is the scanner's x and y, in cells from the grid's corner."""
    window_m = obstacle_m - beams.water_margin_m
    target_plane = beams.water_z_m + np.array([0.0, 0.0, beams.water_margin_m + window_m / 2])
    _mark_clear(
        free_until_s, until_s, scanner_cells, f32(resolution_m), target_plane.astype(f32), f32(window_m / 2),
        beams.housing_from_world.astype(f32), beams.clear_range_m, beams.miss_rad, beams.open_directions,
    )  # fmt: skip


@kernel
def _mark_clear(
    free_until: Floats,
    until: float,
    scanner: Floats,
    resolution: np.float32,
    plane: Floats32,
    half_window: np.float32,
    rotation: Floats32,
    clear_range: Floats32,
    miss: Floats32,
    open_directions: Flags,
) -> None:
    """`plane` is midway up the part of the smallest obstacle that stands clear of the water."""
    reach = clear_range.max() / resolution
    sectors, half_diagonal = len(clear_range), f32(0.71) * resolution
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation.ravel()
    angles = np.empty((4, free_until.shape[1]), np.float32)
    ranges, world_azimuths, azimuths, elevations = angles[0], angles[1], angles[2], angles[3]
    for row in range(max(int(scanner[1] - reach), 0), min(int(scanner[1] + reach) + 1, len(free_until))):
        y = f32(row + 0.5 - scanner[1]) * resolution
        half_chord = math.sqrt(max(reach**2 - (y / resolution) ** 2, 0.0))
        first = max(int(scanner[0] - half_chord), 0)
        count = min(int(scanner[0] + half_chord) + 1, free_until.shape[1]) - first
        first_x = f32(first + 0.5 - scanner[0])
        for k in range(count):  # apart from the table look-ups, so that it vectorizes
            x = (first_x + f32(k)) * resolution
            z = plane[0] * x + plane[1] * y + plane[2]
            hx, hy, hz = xx * x + xy * y + xz * z, yx * x + yy * y + yz * z, zx * x + zy * y + zz * z
            ranges[k], world_azimuths[k] = np.sqrt(x * x + y * y), fast_atan2(y, x)
            azimuths[k], elevations[k] = fast_atan2(hy, hx), fast_atan2(hz, np.sqrt(hx * hx + hy * hy))
        for k in range(count):
            if ranges[k] < 2 * half_diagonal:
                continue
            # Seen from above, the obstacle's window is foreshortened.
            window_rad = half_window * ranges[k] / (ranges[k] ** 2 + plane[2] ** 2)
            if miss[min(int((elevations[k] / math.pi + 0.5) * len(miss)), len(miss) - 1)] > window_rad:
                continue
            # The whole cell must be in sight, and near the scanner it spans many degrees.
            span = f32(1.05) * half_diagonal / ranges[k]
            clear = True
            degree_row = min(int(math.degrees(elevations[k]) + 90), 179)
            for degree in range(
                int(math.degrees(azimuths[k] - span) + 540), int(math.degrees(azimuths[k] + span) + 540) + 1
            ):
                clear &= open_directions[degree_row, degree % 360]
            scale = sectors / math.tau
            for sector in range(
                int((world_azimuths[k] - span + 3 * math.pi) * scale),
                int((world_azimuths[k] + span + 3 * math.pi) * scale) + 1,
            ):
                clear &= ranges[k] + half_diagonal < clear_range[sector % sectors]
            if clear:
                free_until[row, first + k] = max(free_until[row, first + k], until)
