"""A calibration as plain values, for JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from masthead.calibration.pairing import Pair
from masthead.calibration.result import Calibration
from masthead.geometry import quaternion_from_rotation


def as_dict(calibration: Calibration, pairs: Sequence[Pair]) -> dict[str, Any]:
    pose = calibration.camera_from_lidar
    return {
        "camera_from_lidar": {
            "rotation": pose.rotation.tolist(),
            "quaternion_xyzw": quaternion_from_rotation(pose.rotation).tolist(),
            "translation_m": pose.translation_m.tolist(),
        },
        "position_sigma_m": calibration.position_sigma_m.tolist(),
        "rpy_sigma_deg": calibration.rpy_sigma_deg.tolist(),
        "square_m": calibration.square_m,
        "square_sigma_m": calibration.square_sigma_m,
        "board_size_m": calibration.board_size_m.tolist(),
        "poses": [_pose(calibration, pair) for pair in pairs],
    }


def _pose(calibration: Calibration, pair: Pair) -> dict[str, Any]:
    files = {"name": pair.name, "image": str(pair.image), "scan": str(pair.scan)}
    if pair.name in calibration.rejected:
        return {**files, "used": False, "reason": calibration.rejected[pair.name]}
    observation = calibration.used[pair.name]
    found = {"points": len(observation.scan.points_m), "corners_rms_px": observation.image.rms_px}
    return {**files, "used": True, **found, **asdict(calibration.residuals[pair.name])}
