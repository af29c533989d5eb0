"""Reads calibration files made of `name: numbers` lines, as KITTI and WaterScenes have."""

from pathlib import Path

import numpy as np
from PIL import Image

from masthead.client.calibration_file import lens_from_matrix
from masthead.client.yaml_file import read_text
from masthead.geometry import Floats, Pose, rotation_from_axes, rpy_from_rotation
from masthead.messages import InputError, Sensor, SensorKind


def read_matrices(path: Path) -> dict[str, Floats]:
    matrices = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        name, *values = line.replace(":", " ").split() or [""]
        try:
            if values:
                matrices[name] = np.array(values, np.float64)
        except ValueError:
            raise InputError(f"{path}, line {number}", "expected a name and then numbers") from None
    return matrices


def camera_from_calibration(
    other: Sensor, camera_from_other: Floats, projection: Floats, image: Path, source: Path
) -> Sensor:
    """Build a camera from its (3, 4) or (4, 4) pose relative to `other` and its (3, 3) or (3, 4) projection."""
    try:
        with Image.open(image) as file:
            size_px = file.size
    except OSError:
        raise InputError(str(image), "this is not an image file") from None
    try:
        transform, projection = camera_from_other.reshape(-1, 4)[:3], projection.reshape(3, -1)
        left, scales, right = np.linalg.svd(transform[:, :3])
        if not np.allclose(scales, 1, atol=0.05) or np.linalg.det(left @ right) < 0:
            raise ValueError("the camera's pose is not a rotation")
        # A stereo pair's projection holds the camera's offset in its fourth column.
        offset_m = np.linalg.solve(projection[:, :3], projection[:, 3:]).sum(axis=1)
        body_from_camera = other.body_from_sensor @ Pose(left @ right, transform[:, 3] + offset_m).inverse()
        rpy_rad = rpy_from_rotation(body_from_camera.rotation @ rotation_from_axes("RDF").T)
        return Sensor(
            kind=SensorKind.CAMERA,
            position_m=tuple(body_from_camera.translation_m),
            rpy_deg=tuple(np.degrees(rpy_rad)),
            lens=lens_from_matrix(*size_px, projection[:, :3].ravel().tolist(), "none", ()),
        )
    except ValueError as error:
        raise InputError(str(source), str(error)) from None
