"""A scan, an image, or a folder of either, in the order of their names."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from masthead.messages import CameraImage, Frame, InputError, Rig, Sample, Sensor, SensorKind, limits
from masthead.recordings.clouds import guess_kind, scan_from_cloud
from masthead.recordings.recording import Recording, Take, match_streams, stamp_from_name
from masthead.recordings.scan_files import is_nuscenes, read_cloud

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
ASSUMED_PERIOD_NS = 100_000_000
KITTI_LIDAR = Sensor(kind=SensorKind.LIDAR, position_m=(0, 0, 1.73), resolution_deg=(0.18, 0.42))
ASSUMED_CAMERA = Sensor(kind=SensorKind.CAMERA, position_m=(0, 0, 1.5), fov_deg=90)
NO_HEIGHT_NOTE = "No --rig: the sensors' heights are unknown, so no water is reported free."


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """In natural order, so that 9 comes before 10. Hidden files, such as macOS's ._ copies, are left out."""

    def natural(path: Path) -> tuple[int, list[str]]:
        return stamp_from_name(path) or 0, [part.zfill(24) for part in re.split(r"(\d+)", path.name)]

    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(found, key=natural)


def open_files(paths: list[Path], rig: Rig | None) -> Recording:
    notes: list[str] = []
    images = paths[0].suffix.lower() in IMAGE_SUFFIXES
    kind = SensorKind.CAMERA if images else guess_kind(read_cloud(paths[0]))
    rig = rig or Rig(sensors={kind.value: _assumed_sensor(paths[0], kind, notes)})
    (name,) = match_streams({kind.value: kind}, rig, notes).values()
    stamps_ns = [stamp for path in paths if (stamp := stamp_from_name(path)) is not None]
    if len(set(stamps_ns)) < len(paths):
        period_ns = round(1e9 / rate_hz) if (rate_hz := rig.sensors[name].rate_hz) else ASSUMED_PERIOD_NS
        stamps_ns = [index * period_ns for index in range(len(paths))]
        if len(paths) > 1:
            notes.append(
                f"The files' names give them no times of their own, so they are taken {period_ns / 1e9:g} s apart."
            )
    return Recording(_takes(paths, stamps_ns, rig, name), notes)


def _takes(paths: list[Path], stamps_ns: list[int], rig: Rig, name: str) -> Iterator[Take]:
    sensor = rig.sensors[name]
    for index, (path, stamp_ns) in enumerate(zip(paths, stamps_ns, strict=True)):
        sample: Sample
        if sensor.kind is SensorKind.CAMERA:
            sample = CameraImage(name, stamp_ns, path.read_bytes())
        else:
            cloud = read_cloud(path)
            try:
                sample = scan_from_cloud(cloud, sensor.kind, name, stamp_ns)
            except InputError as error:
                raise InputError(str(path), error.cause) from None
        fresh = not 0 < stamp_ns - stamps_ns[index - 1] <= limits.MAX_FRAME_GAP_S * 1e9
        frame = Frame.of(stamp_ns + round(sensor.clock_offset_s * 1e9), [sample], fresh_start=fresh)
        yield Take(rig, frame, (index + 1) / len(paths))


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
