"""Reads KITTI's object set (single frames, a calibration each) and odometry set (a sequence, one calib.txt)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from masthead.geometry import Floats
from masthead.messages import CameraImage, Frame, InputError, Rig, Sample, Sensor, SensorKind
from masthead.recordings.calibrated import camera_from_calibration, read_matrices
from masthead.recordings.clouds import scan_from_cloud
from masthead.recordings.loose_files import ASSUMED_PERIOD_NS, IMAGE_SUFFIXES, KITTI_LIDAR, files_in
from masthead.recordings.recording import RecordedFrame, Recording, match_streams, with_sensor_names
from masthead.recordings.scan_files import read_cloud

_STREAMS = {"velodyne": SensorKind.LIDAR, "image_2": SensorKind.CAMERA}


def is_kitti(folder: Path) -> bool:
    return (folder / "velodyne").is_dir()


def open_kitti(folder: Path, rig: Rig | None) -> Recording:
    notes: list[str] = []
    sensors = match_streams(_STREAMS, rig, notes) if rig else {name: name for name in _STREAMS}
    return Recording(_frames(folder, rig, sensors), notes)


def camera_from_lidar(matrices: dict[str, Floats]) -> Floats:
    """Return the (3, 4) transform into the rectified camera. Raises KeyError or ValueError."""
    rectification = matrices.get("R0_rect", np.eye(3)).reshape(3, 3)
    return rectification @ matrices["Tr" if "Tr" in matrices else "Tr_velo_to_cam"].reshape(3, 4)


def _frames(folder: Path, given_rig: Rig | None, sensors: dict[str, str]) -> Iterator[RecordedFrame]:
    scans = files_in(folder / "velodyne", [".bin"])
    images = {path.stem: path for path in files_in(folder / "image_2", IMAGE_SUFFIXES)}
    sequence = (folder / "calib.txt").is_file()
    for index, scan in enumerate(scans):
        stamp_ns = index * ASSUMED_PERIOD_NS
        samples: list[Sample] = [scan_from_cloud(read_cloud(scan), SensorKind.LIDAR, "velodyne", stamp_ns)]
        rig = given_rig or Rig(sensors={"velodyne": KITTI_LIDAR})
        calibration = folder / "calib.txt" if sequence else folder / "calib" / f"{scan.stem}.txt"
        if (image := images.get(scan.stem)) and (given_rig or calibration.is_file()):
            samples.append(CameraImage("image_2", stamp_ns, image.read_bytes()))
            rig = given_rig or Rig(sensors={"velodyne": KITTI_LIDAR, "image_2": _camera(calibration, image)})
        frame = Frame.of(stamp_ns, with_sensor_names(samples, sensors), fresh_start=not sequence)
        yield RecordedFrame(rig, frame, (index + 1) / len(scans))


def _camera(calibration: Path, image: Path) -> Sensor:
    matrices = read_matrices(calibration)
    try:
        transform, projection = camera_from_lidar(matrices), matrices["P2"]
    except (KeyError, ValueError) as error:
        raise InputError(str(calibration), f"a matrix is missing or has the wrong size: {error}") from None
    return camera_from_calibration(KITTI_LIDAR, transform, projection, image, calibration)
