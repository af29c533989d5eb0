"""Where a camera is from a LiDAR, found from images and scans of a chessboard."""

from masthead.calibration.board import Board, Region
from masthead.calibration.errors import CalibrationError
from masthead.calibration.result import Calibration, Residuals
from masthead.calibration.solve import Shot, calibrate

__all__ = ["Board", "Calibration", "CalibrationError", "Region", "Residuals", "Shot", "calibrate"]
