"""Finds each sensor's orientation, from tf or else from its data."""

import numpy as np

from masthead.geometry import Floats, rotation_from_axes, rpy_from_rotation
from masthead.messages import LOOKOUT_KINDS, InputError, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry, Remedy
from masthead.recordings.inspection.ranges import returns_m

_OPTICAL = rotation_from_axes("RDF")
_MAX_OFFSET_M = 400.0
_UPRIGHT = 0.7  # the cosine of 45 degrees
_MIN_RETURNS = 100


def read_transforms(draft: Draft) -> None:
    transforms = draft.survey.transforms
    draft.base_frame = transforms.body_frame([_frame(entry) for entry in draft.entries])
    for frame, cause in list(transforms.bad.items())[:10]:
        draft.add_finding("tf", f"The transform to {frame} is not used: {cause}.", "Correct it where it is published.")
    for entry in draft.entries:
        pose = transforms.between(draft.base_frame, _frame(entry)) if draft.base_frame else None
        if pose is not None and np.abs(pose.translation_m).max() > _MAX_OFFSET_M:
            fault = f"tf puts it {np.linalg.norm(pose.translation_m):.0f} m from {draft.base_frame}, so is not used."
            draft.add_finding(entry.topic, fault, "If that is in millimetres, publish it in metres.")
        else:
            entry.base_from_sensor = pose


def check_mounts(draft: Draft) -> None:
    for entry in draft.entries:
        if entry.base_from_sensor is None:
            _guess_axes(draft, entry)
        elif entry.kind is SensorKind.CAMERA:
            _set_camera_rpy(draft, entry, entry.base_from_sensor.rotation)
        else:
            _set_rpy(draft, entry, entry.base_from_sensor.rotation)
    for entry in draft.used(SensorKind.LIDAR):
        if _frame(entry) == draft.base_frame and "base" in _frame(entry):
            fault = f"Its points are in {_frame(entry)}, so where its beams start is unknown."
            draft.add_finding(
                entry.topic, fault, "Use the cloud in the LiDAR's own frame, or shadows will be misjudged."
            )
    if unplaced := [entry.topic for entry in draft.used(*LOOKOUT_KINDS) if entry.base_from_sensor is None]:
        fault = "No fixed transform says where it sits, so it is taken as level, amidships and facing forward."
        draft.add_finding(", ".join(unplaced), fault, "Correct its position and rpy_deg in the rig.")


def _frame(entry: Entry) -> str:
    calibration = entry.sampled.calibration
    return entry.sampled.stream.frame or (calibration.frame if calibration else "")


def _set_rpy(draft: Draft, entry: Entry, base_from_housing: Floats) -> None:
    rpy_deg = [round(float(angle), 3) + 0.0 for angle in np.degrees(rpy_from_rotation(base_from_housing))]
    if any(rpy_deg):
        entry.set("rpy_deg", rpy_deg, f"from tf: {_frame(entry)} in {draft.base_frame}")


def _set_camera_rpy(draft: Draft, entry: Entry, base_from_frame: Floats) -> None:
    # A camera's optical axis never points at the sky, nor straight down unless its frame is named "optical".
    in_body_axes = base_from_frame[2, 2] > _UPRIGHT or (
        base_from_frame[2, 2] < -0.99 and "optical" not in _frame(entry)
    )
    _set_rpy(draft, entry, base_from_frame if in_body_axes else base_from_frame @ _OPTICAL.T)
    try:
        entry.sensor()
    except InputError:
        del entry.keys["rpy_deg"]
        fault = f"tf has it looking to starboard on its side, as if {_frame(entry)} were made optical twice."
        draft.add_finding(entry.topic, fault, "It is taken as facing forward: correct its rpy_deg.")
    if in_body_axes and not entry.left_out:
        fault = f"Its frame, {_frame(entry)}, is in body axes (x forward, z up), where ROS wants optical ones."
        draft.add_finding(entry.topic, fault, "That pose is taken as the housing's.", Remedy.RIG)


def _guess_axes(draft: Draft, entry: Entry) -> None:
    """Guess the axes of a sensor that tf does not place. A radar's returns all lie along its forward axis."""
    if entry.kind not in (SensorKind.LIDAR, SensorKind.RADAR) or entry.left_out or "axes" in entry.keys:
        return
    if "optical" in _frame(entry):
        entry.set("axes", "RDF", "its frame is optical")
        return
    points_m = np.vstack([np.empty((0, 3)), *returns_m(entry)])
    if entry.kind is SensorKind.RADAR and len(points_m) >= _MIN_RETURNS:
        rays = points_m / np.linalg.norm(points_m, axis=1, keepdims=True)
        ahead, axis = (rays > 0).mean(axis=0), int(rays.mean(axis=0).argmax())
        if axis and ahead[axis] > 0.99 and 0.1 < ahead[0] < 0.9:
            entry.set("axes", ("RFU", "RDF")[axis - 1], f"its returns lie along {'xyz'[axis]}")
            fault = f"Its returns all lie along {'xyz'[axis]}, so x is not its forward axis."
            draft.add_finding(entry.topic, fault, f"The rig has axes: {entry.keys['axes']}.", Remedy.RIG)
