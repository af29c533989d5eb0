import numpy as np
import pytest

from masthead.messages import Grid, Scene


@pytest.fixture
def grid():
    cells = np.zeros((10, 20), np.uint8)
    cells[2, 6], cells[8, 1], cells[8, 15] = 100, 255, 30
    return Grid(np.array([-10.0, 100.0]), 1.0, cells)


def test_x_runs_along_a_row(grid):
    assert grid.is_occupied(-3.5, 102.5)
    assert grid.is_free(-7.5, 106.5)


@pytest.mark.parametrize("point", [(-3.5, 102.5), (-8.5, 108.5), (5.5, 108.5), (-10.2, 105), (0, 110), (np.nan, 105)])
def test_occupied_unknown_likely_and_outside_are_not_free(grid, point):
    assert not grid.is_free(*point)


def test_a_radius_takes_in_every_cell_that_it_touches(grid):
    assert grid.is_free(-1.5, 102.5, radius_m=1.4)
    assert not grid.is_free(-1.5, 102.5, radius_m=1.6)
    assert not grid.is_free(9.5, 103, radius_m=1)


def test_a_scene_with_no_grid_has_no_free_water():
    assert not Scene().grid.is_free(0, 0)
