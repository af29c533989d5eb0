"""Reads a scan, an image, or a folder of either, in the order of the file names."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from masthead.messages import CameraImage, Frame, InputError, Rig, Sample, Sensor, SensorKind, limits
from masthead.recordings.clouds import guess_kind, scan_from_cloud
from masthead.recordings.recording import RecordedFrame, Recording, TimeWindow, match_streams, stamp_from_name
from masthead.recordings.scan_files import is_nuscenes, read_cloud, stamp_of_file
from masthead.recordings.units import in_si_units

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
ASSUMED_PERIOD_NS = 100_000_000
KITTI_LIDAR = Sensor(kind=SensorKind.LIDAR, position_m=(0, 0, 1.73), resolution_deg=(0.18, 0.42))
ASSUMED_CAMERA = Sensor(kind=SensorKind.CAMERA, position_m=(0, 0, 1.5), fov_deg=90)
NO_HEIGHT_NOTE = "No --rig: the sensors' heights are unknown, so no water is reported free."


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """List files in natural order (9 before 10), skipping hidden files such as macOS's ._ copies."""

    def natural(path: Path) -> tuple[int, list[str]]:
        return stamp_from_name(path) or 0, [part.zfill(24) for part in re.split(r"(\d+)", path.name)]

    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(found, key=natural)


def open_files(paths: list[Path], rig: Rig | None, window: TimeWindow) -> Recording:
    notes: list[str] = []
    kind = kind_of_file(paths[0])
    rig = rig or Rig(sensors={kind.value: _assumed_sensor(paths[0], kind, notes)})
    (name,) = match_streams({kind.value: kind}, rig, notes).values()
    timed = timed_files(paths, rig.sensors[name].rate_hz, notes)
    window.check((timed[-1][0] - timed[0][0]) * 1e-9)
    start_ns, stop_ns = window.within_ns(timed[0][0], timed[-1][0])
    return Recording(_frames([pair for pair in timed if start_ns <= pair[0] < stop_ns], rig, name, notes), notes)


def kind_of_file(path: Path) -> SensorKind:
    return SensorKind.CAMERA if path.suffix.lower() in IMAGE_SUFFIXES else guess_kind(read_cloud(path))


def timed_files(paths: list[Path], rate_hz: float | None, notes: list[str]) -> list[tuple[int, Path]]:
    """Return (stamp, path) for each file, in time order."""
    timed = {stamp_ns: path for path in paths if (stamp_ns := stamp_of_file(path)) is not None}
    if len(timed) == len(paths):
        return sorted(timed.items())
    period_ns = round(1e9 / rate_hz) if rate_hz else ASSUMED_PERIOD_NS
    if len(paths) > 1:
        notes.append(
            f"The files' names give them no times of their own, so they are taken {period_ns / 1e9:g} s apart."
        )
    return [(index * period_ns, path) for index, path in enumerate(paths)]


def read_sample(path: Path, kind: SensorKind, name: str, stamp_ns: int) -> Sample:
    if kind is SensorKind.CAMERA:
        return CameraImage(name, stamp_ns, path.read_bytes())
    cloud = read_cloud(path)
    try:
        return scan_from_cloud(cloud, kind, name, stamp_ns)
    except InputError as error:
        raise InputError(str(path), error.cause) from None


def _frames(timed: list[tuple[int, Path]], rig: Rig, name: str, notes: list[str]) -> Iterator[RecordedFrame]:
    sensor = rig.sensors[name]
    for index, (stamp_ns, path) in enumerate(timed):
        try:
            sample = in_si_units(read_sample(path, sensor.kind, name, stamp_ns), sensor)
        except InputError as error:
            if not index or index < len(timed) - 1:
                raise
            notes.append(f"The last file is left out, as if cut short: {error}")
            return
        fresh = not 0 < stamp_ns - timed[index - 1][0] <= limits.MAX_FRAME_GAP_S * 1e9
        frame = Frame.of(stamp_ns + sensor.clock_offset_ns, [sample], fresh_start=fresh)
        yield RecordedFrame(rig, frame, (index + 1) / len(timed))


def _assumed_sensor(path: Path, kind: SensorKind, notes: list[str]) -> Sensor:
    if kind is SensorKind.CAMERA:
        notes.append("No --rig: the camera is taken as level, 1.5 m up and 90 degrees wide.")
        return ASSUMED_CAMERA
    if is_nuscenes(path):
        notes.append("No --rig: the LiDAR is taken as nuScenes', 1.84 m up with x to the right.")
        return Sensor(kind=kind, position_m=(0, 0, 1.84), axes="RFU")
    if path.suffix.lower() == ".bin":
        notes.append("No --rig: the LiDAR is taken as KITTI's, 1.73 m up.")
        return KITTI_LIDAR.model_copy(update={"resolution_deg": None})
    notes.append(NO_HEIGHT_NOTE)
    return Sensor(kind=kind)
