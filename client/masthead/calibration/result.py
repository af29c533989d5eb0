"""The result of a calibration."""

from dataclasses import dataclass

import numpy as np

from masthead.calibration.fit import BoardObservation, Estimate
from masthead.geometry import Floats, Pose


@dataclass(frozen=True)
class Residuals:
    """How far one pose's board in the scan is from its board in the image."""

    offset_m: float
    """The distance between the planes; positive where the LiDAR's is further away."""
    tilt_deg: float
    edge_m: float | None
    """The median distance of the scan's edge points from the outline. None where the scan shows no edge."""
    rms_m: float
    """The RMS distance of the scan's points from the camera's plane. It includes the LiDAR's noise."""

    @staticmethod
    def of(observation: BoardObservation, estimate: Estimate) -> "Residuals":
        errors = estimate.errors(observation)
        board_from_lidar = estimate.camera_from_board(observation.image).inverse() @ estimate.camera_from_lidar
        return Residuals(
            float(errors[0]),
            float(np.degrees(np.arcsin(min(1.0, np.hypot(*errors[1:3]))))),
            float(np.median(np.abs(errors[3:]))) if len(errors) > 3 else None,
            float(np.sqrt(np.mean(board_from_lidar.apply(observation.scan.points_m)[:, 2] ** 2))),
        )


@dataclass(frozen=True)
class Calibration:
    camera_from_lidar: Pose
    """From the scan's own axes to the camera's optical frame: x right, y down, z forward."""
    position_sigma_m: Floats
    """One standard deviation along the camera's forward, left and up axes."""
    rpy_sigma_deg: Floats
    """One standard deviation about the same axes."""
    square_m: float
    """The side of a square, as the LiDAR's ranges measure it."""
    square_sigma_m: float
    board_size_m: Floats
    """The size (2,) of the board's backing as the LiDAR sees it."""
    used: dict[str, BoardObservation]
    residuals: dict[str, Residuals]
    rejected: dict[str, str]
    """The reason for each pose that was left out."""
    warnings: tuple[str, ...]
