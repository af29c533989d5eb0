"""Finds the cells in which a LiDAR's beams would have hit the smallest obstacle."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel
from masthead.perception.coverage import Beams
from masthead.perception.kernels import f32, fast_atan2, fast_max, u32


def mark_clear(
    free_until_s: Floats,
    until_s: float,
    scanner_cells: Floats,
    resolution_m: float,
    beams: Beams,
    obstacle_m: float,
) -> None:
    """Marks cells free until `until_s`. `scanner_cells` is the scanner's x and y, in cells from the grid's corner."""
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
    per_rad, degrees, half_diagonal = f32(len(clear_range) / math.tau), f32(180 / math.pi), f32(0.71) * resolution
    tiled_range = np.concatenate((clear_range, clear_range, clear_range))  # so that sector indices need no wrapping
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation.ravel()
    angles = np.empty((4, free_until.shape[1]), np.float32)
    ranges, world_azimuths, azimuths, elevations = angles[0], angles[1], angles[2], angles[3]
    for row in range(max(int(scanner[1] - reach), 0), min(int(scanner[1] + reach) + 1, len(free_until))):
        y = f32(row + 0.5 - scanner[1]) * resolution
        half_chord = math.sqrt(max(reach**2 - (y / resolution) ** 2, 0.0))
        first = max(int(scanner[0] - half_chord), 0)
        count = min(int(scanner[0] + half_chord) + 1, free_until.shape[1]) - first
        first_x = f32(first + 0.5 - scanner[0])
        for k in range(count):  # separate from the table look-ups, so that it vectorizes
            x = (first_x + f32(k)) * resolution
            z = plane[0] * x + plane[1] * y + plane[2]
            hx, hy, hz = xx * x + xy * y + xz * z, yx * x + yy * y + yz * z, zx * x + zy * y + zz * z
            ranges[k], world_azimuths[k] = np.sqrt(x * x + y * y), fast_atan2(y, x)
            azimuths[k], elevations[k] = fast_atan2(hy, hx), fast_atan2(hz, np.sqrt(hx * hx + hy * hy))
        for k in range(count):
            distance, span = ranges[k], f32(1.05) * half_diagonal / ranges[k]
            # Seen from above, the obstacle's window is foreshortened.
            window_rad = half_window * distance / (distance**2 + plane[2] ** 2)
            beam = u32(min(np.int32((elevations[k] * f32(1 / math.pi) + f32(0.5)) * f32(len(miss))), len(miss) - 1))
            if distance < 2 * half_diagonal or miss[beam] > window_rad:
                continue
            # The whole cell must be in sight, and near the scanner it spans many degrees.
            clear, around = True, world_azimuths[k] + f32(3 * math.pi)
            for sector in range(np.int32((around - span) * per_rad), np.int32((around + span) * per_rad) + 1):
                clear &= distance + half_diagonal < tiled_range[u32(sector)]
            if clear:
                degree_row, around = (
                    u32(min(np.int32(elevations[k] * degrees + f32(90)), 179)),
                    azimuths[k] + f32(3 * math.pi),
                )
                for degree in range(np.int32((around - span) * degrees), np.int32((around + span) * degrees) + 1):
                    clear &= open_directions[degree_row, u32(degree) % u32(360)]
            if clear:
                free_until[u32(row), u32(first + k)] = fast_max(free_until[u32(row), u32(first + k)], until)
