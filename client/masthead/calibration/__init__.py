"""Camera-LiDAR extrinsic calibration from images and scans of a chessboard."""

from masthead.calibration.board import Board, Region
from masthead.calibration.errors import CalibrationError
from masthead.calibration.result import Calibration, Residuals
from masthead.calibration.solve import ImageScanPair, calibrate

__all__ = ["Board", "Calibration", "CalibrationError", "ImageScanPair", "Region", "Residuals", "calibrate"]
