"""Converts a calibration to the camera's lines in the rig file."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from masthead.calibration.inputs import split_lens_name
from masthead.client.calibration_file import load_lens
from masthead.geometry import Lens, Pose, rotation_from_axes, rpy_from_rotation
from masthead.messages import InputError, Rig, Sensor, SensorKind
from masthead.messages.errors import suggest

_FAR_FROM_RIG_DEG, _FAR_FROM_RIG_M = 10.0, 0.3


@dataclass(frozen=True)
class Mounting:
    """The camera and the LiDAR as the rig describes them. With no rig, the LiDAR is the origin."""

    camera_name: str = "camera"
    camera: Sensor | None = None
    lidar: Sensor | None = None

    @staticmethod
    def from_rig(rig: Rig, camera_name: str | None, lidar_name: str | None) -> "Mounting":
        """Pick the two sensors from a rig. The camera may be a new one. Raises InputError."""
        lidars, cameras = rig.of_kind(SensorKind.LIDAR), rig.of_kind(SensorKind.CAMERA)
        if not lidars:
            raise InputError("--rig", "it has no LiDAR, and the camera is placed from the LiDAR's mounting")
        for option, name, sensors in (("--lidar", lidar_name, lidars), ("--camera", camera_name, cameras)):
            if name is None and len(sensors) > 1:
                raise InputError(option, f"the rig has {', '.join(sensors)}; say which")
        if lidar_name is not None and lidar_name not in lidars:
            raise InputError("--lidar", f"the rig has no LiDAR {lidar_name!r}; {suggest(lidar_name, lidars)}")
        camera_name = camera_name or next(iter(cameras), "camera")
        if camera_name in rig.sensors and camera_name not in cameras:
            raise InputError("--camera", f"the rig's {camera_name!r} is not a camera")
        return Mounting(camera_name, cameras.get(camera_name), lidars[lidar_name or next(iter(lidars))])

    def body_from_camera(self, camera_from_lidar: Pose) -> Pose:
        return (self.lidar.body_from_sensor if self.lidar else Pose()) @ camera_from_lidar.inverse()

    def keys(self, camera_from_lidar: Pose) -> dict[str, Any]:
        """Return the camera's keys for the rig, except for its lens."""
        axes = (self.camera and self.camera.axes) or "RDF"
        body_from_housing = self.body_from_camera(camera_from_lidar) @ Pose(rotation_from_axes(axes)).inverse()
        return {
            "kind": "camera",
            "position_m": (np.round(body_from_housing.translation_m, 4) + 0.0).tolist(),
            "rpy_deg": (np.round(np.degrees(rpy_from_rotation(body_from_housing.rotation)), 3) + 0.0).tolist(),
            **({} if axes == "RDF" else {"axes": axes}),
        }

    def warnings(self, camera_from_lidar: Pose) -> Iterator[str]:
        if self.lidar is None or self.lidar.position_m is None:
            yield (
                "These lines place the camera from the LiDAR, not on the boat: its height is not above the water. "
                "Give a --rig with the LiDAR's position_m, rpy_deg and axes before using them."
            )
            return
        advice = "Check the LiDAR's position_m, rpy_deg and axes in the rig, since their errors pass to the camera."
        body_from_camera = self.body_from_camera(camera_from_lidar)
        try:
            Rig.from_dict({"sensors": {"camera": {**self.keys(camera_from_lidar), "fov_deg": 90}}})
        except InputError as error:
            yield f"The rig will refuse these lines ({error.cause}). {advice}"
        if body_from_camera.translation_m[2] <= 0:
            yield f"This puts the camera under the water. {advice}"
        if self.camera is not None and self.camera.position_m is not None:
            change = self.camera.body_from_sensor.inverse() @ body_from_camera
            turn_deg = np.degrees(Rotation.from_matrix(change.rotation).magnitude())
            shift_m = np.linalg.norm(change.translation_m)
            if turn_deg > _FAR_FROM_RIG_DEG or shift_m > _FAR_FROM_RIG_M:
                yield f"The camera is {turn_deg:.0f} degrees and {shift_m:.2f} m from where the rig has it. {advice}"


def lens_keys(lens: Lens, name: str | None, rig_path: Path | None) -> dict[str, Any]:
    """Return a `calibration` key if a rig can load the lens from the file `name`, and otherwise an inline `lens`."""
    if name is not None:
        path, camera = split_lens_name(name)
        shown = os.path.relpath(path.resolve(), rig_path.parent.resolve()) if rig_path else str(path.resolve())
        try:
            if "#" not in shown and not shown.startswith("~") and load_lens(path, camera) == lens:
                return {"calibration": f"{shown}#{camera}" if camera else shown}
        except InputError:
            pass
    return {"lens": asdict(lens)}


def rig_lines(camera_name: str, keys: dict[str, Any]) -> str:
    """Format the camera's keys as YAML, indented to go under `sensors:`."""
    return "".join([f"  {_yaml(camera_name)}:\n", *(f"    {key}: {_yaml(value)}\n" for key, value in keys.items())])


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")  # YAML 1.1 reads 1e-05 as text
    if isinstance(value, str):
        plain = value.isascii() and value.isidentifier() and value.lower() not in _YAML_WORDS
        escaped = (c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))
        return value if plain else "".join(escaped)
    return str(value)


_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
