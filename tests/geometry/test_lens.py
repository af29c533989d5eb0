import cv2
import numpy as np
import pytest

from masthead.geometry import Lens

K = np.array([[600.0, 0, 950], [0, 610, 530], [0, 0, 1]])
RATIONAL = (0.4, -0.02, 0.001, -0.002, 0.001, 0.7, 0.03, 0.002)
LENSES = [
    ("pinhole", ()),
    ("pinhole", (-0.2, 0.07, 0.003, 0.0003, 0.0)),
    ("pinhole", RATIONAL),
    ("pinhole", (*RATIONAL, 0.001, 0.0002, -0.001, 0.0001, 0.01, -0.02)),
    ("fisheye", (-0.03, 0.014, -0.007, 0.001)),
]


def lens(model, distortion):
    return Lens(1920, 1080, 600, 610, 950, 530, model, distortion)


def rays(widest_deg):
    off_axis, around = np.random.default_rng(1).uniform([0, 0], [np.radians(widest_deg), 2 * np.pi], (300, 2)).T
    return np.column_stack([np.sin(off_axis) * np.cos(around), np.sin(off_axis) * np.sin(around), np.cos(off_axis)])


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_projection_matches_opencv_and_unprojects(model, distortion):
    points = rays(80 if model == "fisheye" else 50)
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    expected = project(7 * points[:, None], np.zeros(3), np.zeros(3), K, np.array(distortion or [0.0] * 4))[0][:, 0]
    np.testing.assert_allclose(lens(model, distortion).project(7 * points), expected, atol=0.01)
    np.testing.assert_allclose(lens(model, distortion).unproject(expected), points, atol=1e-4)


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_a_point_astern_is_never_projected(model, distortion):
    assert np.isnan(lens(model, distortion).project(np.array([[0, 0, -5.0], [1, 0.5, -5.0]]))).all()


def test_barrel_distortion_does_not_fold_a_point_abeam_into_the_image():
    assert np.isnan(lens("pinhole", (-0.3, 0, 0, 0)).project(np.array([[1.7, 0, 1.0]]))).all()


@pytest.mark.parametrize("fov_deg", [60, 118, 190])
def test_the_field_of_view_ends_at_the_edge(fov_deg):
    half = np.radians(fov_deg / 2)
    edge = Lens.from_fov(fov_deg, 640, 480).project(np.array([[np.sin(half), 0, np.cos(half)]]))
    np.testing.assert_allclose(edge, [[639.5, 239.5]], atol=1e-6)


def test_scaling_keeps_the_shape_or_names_both_sizes():
    full, point = lens(*LENSES[1]), np.array([[0.3, -0.2, 1.0]])
    np.testing.assert_allclose(full.scaled_to(640, 360).project(point), (full.project(point) + 0.5) / 3 - 0.5)
    with pytest.raises(ValueError, match=r"640x480.*1920x1080"):
        full.scaled_to(640, 480)
