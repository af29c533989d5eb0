"""The raster's kernels, against slow and obvious versions."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from masthead.perception.coverage import Sector
from masthead.perception.world.painting import Stroke, paint, wedge
from masthead.perception.world.raster import Raster, RollingLayers, count_down, least_round


@pytest.mark.parametrize("seed", range(20))
def test_rolling_layers_keep_their_place_and_fill_with_0(seed):
    rng, rolling = np.random.default_rng(seed), RollingLayers(2, 12, np.int16)
    for dx, dy in (rng.integers(-12, 13, (30, 2)) // rng.integers(1, 8, (30, 1))).tolist():
        rolling.squares[:] = rng.integers(1, 99, (2, 12, 12))
        expected = ndimage.shift(rolling.squares, (0, -dy, -dx), order=0)
        rolling.shift(dx, dy)
        np.testing.assert_array_equal(rolling.squares, expected)


def test_timers_run_down_to_0():
    timers = np.random.default_rng(0).integers(0, 30, 100, np.int16)
    expected = np.maximum(timers - 10, 0)
    count_down(timers, 10)
    np.testing.assert_array_equal(timers, expected)


@pytest.mark.parametrize("radius", [1, 7])
def test_the_least_value_is_found_round_the_circle(radius):
    values = np.random.default_rng(radius).random(60)
    expected = ndimage.minimum_filter1d(values, 2 * radius + 1, mode="wrap")
    np.testing.assert_array_equal(least_round(values, radius), expected)


@pytest.mark.parametrize("seed", range(20))
def test_a_sector_s_window_holds_all_of_it(seed):
    rng, raster = np.random.default_rng(seed), Raster(60, 0.5)
    apex_m, sector = rng.uniform(5, 25, 2), Sector(rng.uniform(-7, 7), rng.uniform(0.1, 3.2))
    offsets_m = (np.dstack(np.mgrid[:60, :60][::-1]) * 0.5 + 0.25 - apex_m) @ [1, 1j]
    off_axis_rad = np.abs(np.angle(offsets_m * np.exp(-1j * sector.middle_rad)))
    inside = (np.abs(offsets_m) <= 10) & (off_axis_rad <= sector.half_width_rad)
    assert inside[raster.sector_window(apex_m, sector, 10)].sum() == inside.sum() > 0


@pytest.mark.parametrize("seed", range(30))
def test_a_swept_outline_paints_the_cells_that_it_touches(seed):
    rng, raster = np.random.default_rng(seed), Raster(24, 0.5)
    points_m = rng.uniform(-2, 14, 2) + rng.normal(0, 2, (rng.integers(1, 7), 2))
    outline_m, sweep_m = cv2.convexHull(points_m.astype("f4"))[:, 0].astype(float), rng.normal(0, 4, 2) * (seed % 3 > 0)
    margin_m = rng.uniform(0, 1) * (seed % 2)
    painted = paint(raster, [Stroke(outline_m - (1, 2), 7, 1 + 2j, complex(*sweep_m), margin_m)])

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
    inside = np.argwhere(wedge(raster, raster.whole, apex_m, sector, np.array([10.0])))[:, ::-1]
    corners_m = (0.5 * (inside[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]) - apex_m) @ [1, 1j]
    assert np.abs(corners_m).max() <= 10
    assert np.abs(np.angle(corners_m * np.exp(-1j * sector.middle_rad))).max() <= sector.half_width_rad + 0.01
    assert len(inside) * 0.25 > 0.75 * sector.half_width_rad * 10**2
