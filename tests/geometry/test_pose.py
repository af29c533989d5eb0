import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead import geometry as g


def test_rotations_agree_with_scipy():
    angles = np.random.default_rng(0).uniform([-3, -1.5, -3], [3, 1.5, 3], (100, 3))
    expected = Rotation.from_euler("xyz", angles)
    np.testing.assert_allclose(g.rotation_from_rpy(*angles.T), expected.as_matrix(), atol=1e-12)
    for rpy, matrix, xyzw in zip(angles, expected.as_matrix(), expected.as_quat(), strict=True):
        np.testing.assert_allclose(g.rpy_from_rotation(matrix), rpy, atol=1e-9)
        np.testing.assert_allclose(g.rotation_from_quaternion(xyzw), matrix, atol=1e-12)
        assert abs(g.quaternion_from_rotation(matrix) @ xyzw) == pytest.approx(1)


def test_looking_straight_down_survives_the_round_trip():
    matrix = g.rotation_from_rpy(0.3, math.pi / 2, 1.0)
    np.testing.assert_allclose(g.rotation_from_rpy(*g.rpy_from_rotation(matrix)), matrix, atol=1e-9)


def test_positive_pitch_looks_down():
    assert (g.rotation_from_rpy(0.0, 0.1, 0.0) @ [1, 0, 0])[2] < 0


def test_poses_compose_and_invert():
    a = g.Pose(g.rotation_from_rpy(0.0, 0.0, math.pi / 2), np.array([1.0, 0.0, 0.0]))
    b = g.Pose(translation_m=np.array([2.0, 0.0, 0.0]))
    np.testing.assert_allclose((a @ b).apply([0, 0, 1]), [1, 2, 1], atol=1e-12)
    np.testing.assert_allclose(a.inverse().apply([1, 2, 1]), [2, 0, 1], atol=1e-12)


def test_optical_axes():
    np.testing.assert_array_equal(g.rotation_from_axes("RDF") @ [1, 2, 3], [3, -1, -2])


@pytest.mark.parametrize(("axes", "cause"), [("FRU", "left-handed"), ("FBU", "twice"), ("XYZ", "letters")])
def test_impossible_axes_are_named(axes, cause):
    with pytest.raises(ValueError, match=cause):
        g.rotation_from_axes(axes)


@pytest.mark.parametrize(("heading_deg", "yaw_deg"), [(0, 90), (30, 60), (90, 0), (225, -135)])
def test_headings(heading_deg, yaw_deg):
    assert g.yaw_from_heading(math.radians(heading_deg)) == pytest.approx(math.radians(yaw_deg))
    assert g.heading_from_yaw(math.radians(yaw_deg)) == pytest.approx(math.radians(heading_deg))
