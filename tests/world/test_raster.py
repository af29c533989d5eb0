"""The raster's kernels, against slow and obvious versions."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from masthead.perception.coverage import Sector
from masthead.perception.world.raster import Raster, Stroke, shift


@pytest.mark.parametrize("seed", range(20))
def test_a_shift_moves_only_its_square_and_fills_with_0(seed):
    rng = np.random.default_rng(seed)
    layers, first, (dx, dy) = (
        rng.integers(1, 99, (2, 12, 12), np.int16),
        int(rng.integers(4)),
        rng.integers(-12, 13, 2) // rng.integers(1, 5),
    )
    expected, square = layers.copy(), np.s_[:, first : 12 - first, first : 12 - first]
    expected[square] = ndimage.shift(layers[square], (0, -dy, -dx), order=0)
    shift(layers, first, 12 - first, int(dx), int(dy))
    np.testing.assert_array_equal(layers, expected)


@pytest.mark.parametrize("seed", range(30))
def test_a_swept_outline_paints_the_cells_that_it_touches(seed):
    rng, raster = np.random.default_rng(seed), Raster(24, 0.5)
    points_m = rng.uniform(-2, 14, 2) + rng.normal(0, 2, (rng.integers(1, 7), 2))
    outline_m, sweep_m = cv2.convexHull(points_m.astype("f4"))[:, 0].astype(float), rng.normal(0, 4, 2) * (seed % 3 > 0)
    margin_m = rng.uniform(0, 1) * (seed % 2)
    painted = raster.paint([Stroke(outline_m, 7, sweep_m, margin_m)])

    # Two convex shapes touch unless some edge of either separates them.
    swept_m = np.vstack([outline_m, outline_m + sweep_m])
    edges_m = np.vstack([np.eye(2), sweep_m, np.roll(outline_m, 1, axis=0) - outline_m])
    normals = edges_m[:, ::-1].T * [[-1], [1]]
    for row, column in np.ndindex(24, 24):
        corners_m = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (0.5 + 2 * margin_m) - margin_m
        cell, shape = (corners_m + 0.5 * np.array([column, row])) @ normals, swept_m @ normals
        touches = np.all((cell.min(axis=0) <= shape.max(axis=0)) & (shape.min(axis=0) <= cell.max(axis=0)))
        assert painted[row, column] == 7 * touches


@pytest.mark.parametrize("seed", range(10))
def test_a_wedge_holds_only_cells_that_lie_wholly_in_the_sector(seed):
    rng, raster = np.random.default_rng(seed), Raster(60, 0.5)
    apex_m, sector = rng.uniform(12, 18, 2), Sector(rng.uniform(-7, 7), rng.uniform(0.4, 1.4))
    inside = np.argwhere(raster.wedge(np.s_[0:60, 0:60], apex_m, sector, np.array([10.0])))[:, ::-1]
    corners_m = (0.5 * (inside[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]) - apex_m) @ [1, 1j]
    assert np.abs(corners_m).max() <= 10
    assert np.abs(np.angle(corners_m * np.exp(-1j * sector.middle_rad))).max() <= sector.half_width_rad + 0.01
    assert len(inside) * 0.25 > 0.75 * sector.half_width_rad * 10**2
