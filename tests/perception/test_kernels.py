"""Each kernel against a slow, obvious version."""

import numba
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, distance_matrix

from masthead.geometry import planar_rotation
from masthead.perception.kernels import fast_atan2
from masthead.perception.proximity import ProximityGrid
from masthead.perception.shapes import fit_shapes, nearest_boxes


def as_points(xy):
    return np.ascontiguousarray(np.vstack([np.transpose(xy), np.zeros(len(xy))]), np.float32)


def one_shape(xy):
    return fit_shapes(as_points(xy), np.zeros(len(xy), np.int32), 1)


def test_fast_atan2():
    values = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    call = numba.njit(lambda y, x: fast_atan2(y, x))
    np.testing.assert_allclose([call(y, x) for y, x in values], np.arctan2(*values.T), atol=np.radians(0.001))


@pytest.mark.parametrize("seed", range(10))
def test_grid_clusters_lie_between_those_of_two_exact_radii(seed):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(-80, 80, 2) + rng.uniform(-15, 15, (250, 2))
    grid = ProximityGrid(0.5, 0.02, 200)
    labels, count = grid.label(grid.cells(as_points(xy)))
    in_cells = distance_matrix(xy, xy) / np.sqrt(0.25 + 0.02 * np.linalg.norm(xy, axis=1))
    tight, loose = (connected_components(in_cells < radius)[1] for radius in (0.95, 4.6))
    assert len(set(zip(tight, labels, strict=True))) == tight.max() + 1
    assert len(set(zip(labels, loose, strict=True))) == count == len(set(labels))
    assert not grid.scratch.any()


@pytest.mark.parametrize("seed", range(30))
def test_an_outline_is_the_convex_hull_to_within_a_strip(seed):
    rng = np.random.default_rng(seed)
    xy = (
        rng.normal(size=(rng.integers(20, 400), 2)) * rng.uniform(0.1, 1.5, 2) @ planar_rotation(rng.uniform(0, 7)) + 30
    )
    shapes = one_shape(xy)
    outline, (x, y, length, width, yaw) = shapes.vertices_m, shapes.boxes[0]
    edges, next_edges = np.roll(outline, -1, 0) - outline, np.roll(outline, -2, 0) - np.roll(outline, -1, 0)
    assert (edges[:, 0] * next_edges[:, 1] - edges[:, 1] * next_edges[:, 0] > 0).all()
    equations = ConvexHull(outline).equations
    assert (xy @ equations[:, :2].T + equations[:, 2]).max() < 0.06
    np.testing.assert_allclose(
        np.abs((outline - [x, y]) @ planar_rotation(yaw)).max(axis=0), [length / 2, width / 2], atol=1e-4
    )


@pytest.mark.parametrize(
    "xy", [[[3, 4]], [[3, 4]] * 5, [[0, 0], [0, 2], [0, 1]], [[0, 0], [2, 0], [1, 0]], [[0, 0], [1, 1], [2, 2]]]
)
def test_points_and_lines_have_outlines_too(xy):
    xy = np.array(xy, float)
    shapes = one_shape(xy)
    np.testing.assert_allclose(
        shapes.boxes[0, :4], [*xy.mean(axis=0), np.linalg.norm(np.ptp(xy, axis=0)), 0], atol=1e-6
    )
    assert len(shapes.vertices_m) == min(len(np.unique(xy, axis=0)), 2)


@pytest.mark.parametrize("yaw", [-1.2, -0.4, 0.0, 0.7, 1.5])
def test_a_hull_seen_from_its_quarter_gets_its_own_box_and_not_the_diagonal(yaw):
    sides = np.vstack([np.linspace([-4, -1.5], [4, -1.5], 80), np.linspace([-4, -1.5], [-4, 1.5], 30)])
    np.testing.assert_allclose(
        one_shape(sides @ planar_rotation(yaw).T + [20, 5]).boxes[0], [20, 5, 8, 3, yaw], atol=0.06
    )


def test_nearest_boxes_measure_from_the_sides():
    others = np.array([[0, 0, 100, 2, 0], [0, 10, 2, 2, 0]], float)
    boxes = np.array([[40, 2.4, 1, 1, 0], [40, 2.6, 1, 1, 0], [0, 8, 4, 0, np.pi / 2]], float)
    assert nearest_boxes(boxes, np.ones(3), others).tolist() == [0, -1, 1]
