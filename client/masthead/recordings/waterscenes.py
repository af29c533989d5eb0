"""Reads the WaterScenes layout: image/ID.jpg, radar/ID.csv and calib/ID.txt. Its labels are never read here."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from masthead.geometry import Floats
from masthead.messages import CameraImage, Frame, InputError, RadarScan, Rig, Sample, Sensor, SensorKind
from masthead.recordings.calibrated import camera_from_calibration, read_matrices
from masthead.recordings.loose_files import ASSUMED_PERIOD_NS, IMAGE_SUFFIXES, files_in
from masthead.recordings.recording import RecordedFrame, Recording, match_streams, stamp_from_name, with_sensor_names
from masthead.recordings.table_file import read_columns

_STREAMS = {"radar": SensorKind.RADAR, "camera": SensorKind.CAMERA}
_USUAL_HEIGHT_M = 0.77
_SAME_RUN_NS = 500_000_000


def is_waterscenes(folder: Path) -> bool:
    return (folder / "radar").is_dir() and (folder / "calib").is_dir()


def open_waterscenes(folder: Path, rig: Rig | None) -> Recording:
    notes = ["WaterScenes' imu and gps folders are not read."] if (folder / "imu").is_dir() else []
    sensors = match_streams(_STREAMS, rig, notes) if rig else {name: name for name in _STREAMS}
    return Recording(_frames(folder, rig, sensors), notes)


def read_radar(folder: Path, image: Path) -> tuple[Rig, RadarScan]:
    """Return the rig and the radar scan that belong to one image."""
    table = folder / "radar" / f"{image.stem}.csv"
    if not table.is_file():
        raise InputError(str(table), "there is no such file")
    columns = _columns(table)
    return _rig(columns, folder / "calib" / f"{image.stem}.txt", image), _scan(columns, 0)


def _columns(table: Path) -> dict[str, Floats]:
    return read_columns(table, ("x", "y", "z", "doppler"), ("power", "rcs", "comp_height", "timestamp"))


def _frames(folder: Path, given_rig: Rig | None, sensors: dict[str, str]) -> Iterator[RecordedFrame]:
    tables = files_in(folder / "radar", [".csv"])
    images = {path.stem: path for path in files_in(folder / "image", IMAGE_SUFFIXES)}
    last_ns = None
    for index, table in enumerate(tables):
        columns = _columns(table)
        captured_ns = stamp_from_name(table) or _stamp_ns(columns)
        stamp_ns = captured_ns or index * ASSUMED_PERIOD_NS
        samples: list[Sample] = [_scan(columns, stamp_ns)]
        if image := images.get(table.stem):
            samples.append(CameraImage("camera", stamp_ns, image.read_bytes()))
        rig = given_rig or _rig(columns, folder / "calib" / f"{table.stem}.txt", image)
        follows = captured_ns and last_ns and 0 < captured_ns - last_ns <= _SAME_RUN_NS
        last_ns = captured_ns
        yield RecordedFrame(
            rig,
            Frame.of(stamp_ns, with_sensor_names(samples, sensors), fresh_start=not follows),
            (index + 1) / len(tables),
        )


def _stamp_ns(columns: dict[str, Floats]) -> int | None:
    times = columns.get("timestamp", np.empty(0))
    return stamp_from_name(Path(f"{times[0]:.6f}")) if len(times) else None


def _scan(columns: dict[str, Floats], stamp_ns: int) -> RadarScan:
    xyz_m = np.column_stack([columns[axis] for axis in "xyz"]).astype(np.float32)
    power_db = columns.get("power", columns.get("rcs"))
    doppler_mps = columns["doppler"].astype(np.float32)
    return RadarScan("radar", stamp_ns, xyz_m, doppler_mps, None if power_db is None else power_db.astype(np.float32))


def _rig(columns: dict[str, Floats], calibration: Path, image: Path | None) -> Rig:
    height_m = _USUAL_HEIGHT_M
    if len(columns.get("comp_height", ())):
        height_m = round(float(np.median(columns["comp_height"] + columns["y"])), 2)
    radar = Rig.from_dict({"sensors": {"radar": {"kind": "radar", "position_m": (0, 0, height_m), "axes": "RDF"}}})
    sensors: dict[str, Sensor] = dict(radar.sensors)
    if image is not None:
        matrices = list(read_matrices(calibration).values())
        if len(matrices) != 2:
            raise InputError(str(calibration), "expected two lines: the camera's pose, then its projection")
        sensors["camera"] = camera_from_calibration(sensors["radar"], matrices[0], matrices[1], image, calibration)
    return Rig(sensors=sensors)
