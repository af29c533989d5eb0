"""Chooses which streams become sensors, their names and their lenses."""

import io
import re
from dataclasses import asdict

from PIL import Image

from masthead.messages import CameraImage, ImuSample, NavigationFix, RadarScan, SensorKind, limits
from masthead.recordings.inspection.draft import Draft, Entry
from masthead.recordings.inspection.navigation import disagreement
from masthead.recordings.inspection.survey import StreamSurvey, Survey
from masthead.recordings.inspection.transforms import is_world_frame

_GUESSED_FOV_DEG = 90
_HEADING_STEP_RAD, _VELOCITY_STEP = 0.2, 0.2
_MAX_TOPIC_LENGTH = 256


def entries_of(survey: Survey) -> list[Entry]:
    """Make an entry for each stream, named after its topic. `choose` renames one that is the only one of its kind."""
    entries: dict[str, Entry] = {}
    for sampled in survey.streams:
        topic, kind = sampled.stream.topic, sampled.stream.kind
        name = "_".join(re.findall("[a-zA-Z0-9]+", topic))[-48:] or kind.value
        while name in entries:
            name = f"{name[:48]}_{len(entries)}"
        keys = {"kind": kind.value, **({"topic": topic} if topic != kind.value else {}), **sampled.known_keys}
        entries[name] = Entry(name, sampled, keys)
    return list(entries.values())


def choose(draft: Draft) -> None:
    for entry in draft.entries:
        if len(entry.topic) > _MAX_TOPIC_LENGTH:
            entry.left_out = f"its topic is over {_MAX_TOPIC_LENGTH} characters long"
    _choose_clouds(draft)
    _choose_cameras(draft)
    for kind in (SensorKind.IMU, SensorKind.NAVIGATION):
        ranked = sorted(draft.used(kind), key=_rank, reverse=True)
        for entry in ranked[1:]:
            entry.left_out = f"{ranked[0].topic} serves instead"
    for entry in draft.used()[limits.MAX_SENSORS :]:
        entry.left_out = f"a rig holds {limits.MAX_SENSORS} sensors"
    for kind in SensorKind:
        if len(alone := draft.used(kind)) == 1 and all(entry.name != kind.value for entry in draft.entries):
            alone[0].name = kind.value


def image_size_px(sampled: StreamSurvey) -> tuple[int, int] | None:
    if not sampled.samples or not isinstance(image := sampled.samples[0], CameraImage):
        return None
    if not isinstance(image.data, bytes):
        return image.data.shape[1], image.data.shape[0]
    try:
        with Image.open(io.BytesIO(image.data)) as file:
            return file.size
    except (OSError, Image.DecompressionBombError):
        return None


def _choose_clouds(draft: Draft) -> None:
    clouds = draft.used(SensorKind.LIDAR, SensorKind.RADAR)
    mapped = [entry for entry in clouds if is_world_frame(entry.sampled.stream.frame)]
    for entry in mapped:
        fault = f"Its points are in the frame {entry.sampled.stream.frame}, which does not move with the boat."
        draft.add_finding(entry.topic, fault, "Use the driver's own cloud.")
        if len(mapped) < len(clouds):
            entry.left_out = "it is a map, and no sensor's view"
    with_doppler = {e.sampled.stream.frame: e for e in draft.used(SensorKind.RADAR) if _has_doppler(e)}
    for entry in draft.used(SensorKind.RADAR):
        source = with_doppler.get(entry.sampled.stream.frame)
        if source and "vx" in entry.sampled.stream.fields.lower().split() and not _has_doppler(entry):
            entry.left_out = f"it lists the objects that the radar makes of {source.topic}"


def _has_doppler(radar: Entry) -> bool:
    return any(isinstance(scan, RadarScan) and scan.doppler_mps is not None for scan in radar.sampled.samples)


def _choose_cameras(draft: Draft) -> None:
    cameras = draft.used(SensorKind.CAMERA)
    for entry in cameras:
        _set_lens(draft, entry)
    ranging = bool(draft.used(SensorKind.LIDAR, SensorKind.RADAR))
    cameras.sort(
        key=lambda e: ("lens" not in e.keys, e.base_from_sensor is None, _is_grey(e), e.sampled.stream.is_rectified)
    )
    views: dict[str, str] = {}
    for entry in cameras:
        view = entry.sampled.calibration.topic if entry.sampled.calibration else entry.topic
        if view in views:
            entry.left_out = f"it shows the same as {views[view]}"
        elif "lens" not in entry.keys and (ranging or views):  # it is often a LiDAR's range image
            entry.left_out = "it has no calibration; to use it, give its lens and where it points"
        elif entry.base_from_sensor is None and views:
            entry.left_out = "tf does not say where it points; to use it, give its rpy_deg"
        else:
            views[view] = entry.topic
            if "lens" not in entry.keys:
                fault = f"It has no calibration, so its field of view is guessed at {_GUESSED_FOV_DEG} degrees."
                draft.add_finding(entry.topic, fault, "Correct fov_deg, or name a file with `calibration`.")
    if unused := [entry.topic for entry in cameras if entry.left_out and not entry.left_out.startswith("it shows")]:
        advice = "If they are cameras, complete their lines in the rig and uncomment them."
        draft.add_finding(", ".join(unused), "Left out, for want of a calibration or a pose.", advice)


def _is_grey(camera: Entry) -> bool:
    """ROS compresses a Bayer image as a grey one."""
    form = camera.sampled.stream.fields.lower()
    return "mono" in form or ("bayer" in form and ";" in form)


def _set_lens(draft: Draft, entry: Entry) -> None:
    calibration, size_px = entry.sampled.calibration, image_size_px(entry.sampled)
    if calibration is not None:
        error_text = calibration.error_text
        if lens := calibration.lens:
            try:
                lens.scaled_to(*size_px or (lens.width_px, lens.height_px))
            except ValueError as error:
                error_text = str(error)
            else:
                keys = {key: value for key, value in asdict(lens).items() if value or key in ("cx_px", "cy_px")}
                entry.set("lens", keys, f"from {calibration.topic}")
                return
        fault = f"{calibration.topic} is of no use: {error_text}."
        draft.add_finding(
            entry.topic, fault, "Calibrate the camera at this size, and name the file with `calibration`."
        )
    entry.set("fov_deg", _GUESSED_FOV_DEG, "a GUESS; correct it, or replace it with `calibration: FILE`")


def _rank(entry: Entry) -> tuple[float, ...]:
    """Rank a stream: best is one that gives orientation or heading and agrees with itself, then a filter's."""
    samples = entry.sampled.samples
    oriented = any(isinstance(sample, ImuSample) and sample.orientation_xyzw is not None for sample in samples)
    headed = any(isinstance(sample, NavigationFix) and sample.heading_rad is not None for sample in samples)
    heading_rad, velocity_share = disagreement(entry)
    # Errors count in steps, so that noise does not decide between two streams that are both right.
    steps = (heading_rad or 0) // _HEADING_STEP_RAD + (velocity_share or 0) // _VELOCITY_STEP
    is_placed, is_filtered = entry.base_from_sensor is not None, "filtered" in entry.topic
    return bool(samples), oriented or headed, -steps, is_placed, is_filtered, velocity_share is not None
