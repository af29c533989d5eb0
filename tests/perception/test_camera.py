import numpy as np
import pytest

from masthead.messages import CameraImage
from tests.perception.offline import Perception
from tests.support import boat_rig, level_frame, post, scan_boxes

CAMERA = {"kind": "camera", "position_m": [0, 0, 1.5], "fov_deg": 90}  # 320 px of focal length
ROWS, COLUMNS = np.mgrid[:480, :640]


def scene_of(grey, boxes=(), **cameras):
    cameras = cameras or {"bow": CAMERA}
    images = [CameraImage(name, 0, np.dstack([grey] * 3).astype(np.uint8)) for name in cameras]
    return Perception(boat_rig(**cameras)).step(level_frame(0, scan_boxes(boxes), *images))


def test_the_boundary_is_found_where_the_image_has_it_and_not_the_imu():
    line = 245 + 0.02 * (COLUMNS - 320)
    noise = np.random.default_rng(0).normal(0, 4, ROWS.shape)
    grey = np.where(line > ROWS, 190, 90) + noise
    grey[220:260, 100:220] = 20  # a ship across it
    (horizon,) = scene_of(grey).horizons
    assert horizon.seen
    np.testing.assert_allclose(horizon.points_px[:, 1], 245 + 0.02 * (horizon.points_px[:, 0] - 320), atol=1.5)


def test_in_fog_it_says_so_and_gives_the_imu_s():
    (horizon,) = scene_of(np.random.default_rng(0).normal(150, 4, ROWS.shape)).horizons
    assert not horizon.seen
    np.testing.assert_allclose(horizon.points_px[:, 1], 239.5, atol=0.01)


def test_a_camera_that_looks_down_has_no_horizon():
    (horizon,) = scene_of(ROWS * 0, bow={**CAMERA, "rpy_deg": [0, 70, 0]}).horizons
    assert not horizon.seen and not len(horizon.points_px)


def test_an_image_box_lands_on_its_object():
    (detection,) = scene_of(ROWS * 0, [(10, 10.1, 1, 3, 0, 2.5)]).detections
    box = detection.image_box
    assert (box.x_min, box.x_max, box.y_min, box.y_max) == pytest.approx((223.5, 287.5, 207.5, 287.5), abs=4)


def test_each_object_gets_the_camera_that_sees_it():
    cameras = {"bow": CAMERA, "port": {**CAMERA, "rpy_deg": [0, 0, 90]}}
    scene = scene_of(ROWS * 0, [post(10, 0), post(0, 11), post(-12, 0)], **cameras)
    assert [detection.image_box and detection.image_box.sensor for detection in scene.detections] == [
        "bow",
        "port",
        None,
    ]


def test_a_quay_whose_ends_are_out_of_view_fills_the_width():
    (detection,) = scene_of(ROWS * 0, [(10, 11, -40, 40, 0, 2)]).detections
    assert (detection.image_box.x_min, detection.image_box.x_max) == (0, 640)
