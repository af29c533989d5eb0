"""Checks an IMU's units and mounting, using gravity and the agreement between its measurements."""

import itertools
import math

import numpy as np

from masthead.geometry import Floats, rotation_from_axes, rotation_from_quaternion
from masthead.messages import ImuSample, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry, Remedy
from masthead.recordings.units import GRAVITY_MPS2

_LEVEL_DEG = 30.0  # a sailing boat's steady heel
_SQUARE_DEG = 10.0
_STEP_NS = 250_000_000
_MAX_RATE_RADPS = 5.0  # no boat turns this fast for a tenth of the time
_SIGNIFICANT_RADPS = 0.1  # well over any gyro's bias
_MISMATCH_RATIO = 12.0  # between 1 and 57 (degrees per radian), with a margin for noise on both sides
_MAX_VALUE = 1e5  # above a 16-bit sensor's raw counts
_UNCERTAIN_SIGMA_DEG = 5.0
_AXES_BY_UP = {"+x": "ULB", "-x": "DLF", "+y": "FUR", "-y": "FDL", "+z": "FLU", "-z": "FRD"}


def check_imus(draft: Draft) -> None:
    for entry in draft.used(SensorKind.IMU):
        samples = _samples(entry)
        units = [*_acceleration_unit(draft, entry, samples), *_gyro_unit(draft, entry, samples)]
        if units:
            entry.set("topic_units", units)
        _check_orientation(draft, entry, samples)
        if not entry.left_out:
            _check_mount(draft, entry, samples)
    for entry in draft.entries:  # One that is left out still shows how its own housing hangs.
        if entry.kind is SensorKind.IMU:
            _turn_lidars_in_its_housing(draft, entry)


def _samples(imu: Entry) -> list[ImuSample]:
    return [sample for sample in imu.sampled.samples if isinstance(sample, ImuSample) and _is_plausible(sample)]


def _is_plausible(sample: ImuSample) -> bool:
    """Whether all values are plausible. One corrupt message must not outweigh the rest."""
    parts = sample.orientation_xyzw, sample.angular_velocity_radps, sample.acceleration_mps2
    return all(part is None or np.abs(part).max() < _MAX_VALUE for part in parts)


def _accelerations(samples: list[ImuSample]) -> Floats:
    return np.array([s.acceleration_mps2 for s in samples if s.acceleration_mps2 is not None]).reshape(-1, 3)


def _gravity(samples: list[ImuSample]) -> float:
    accelerations = _accelerations(samples)
    return float(np.median(np.linalg.norm(accelerations, axis=1))) if len(accelerations) else 0.0


def _accelerometer_up(samples: list[ImuSample]) -> Floats | None:
    """Return the up direction by the accelerometer, in the sensor's axes. None if it does not measure gravity."""
    mean = _accelerations(samples).mean(axis=0) if _gravity(samples) > 0.8 else np.zeros(3)
    size = float(np.linalg.norm(mean))
    return mean / size if size > 0.8 * _gravity(samples) else None


def _rotations(samples: list[ImuSample]) -> list[Floats]:
    return [rotation_from_quaternion(s.orientation_xyzw) for s in samples if s.orientation_xyzw is not None]


def _orientation_up(samples: list[ImuSample]) -> Floats | None:
    """Return the up direction by the reported orientation, in the sensor's axes."""
    rotations = _rotations(samples)
    return np.mean([rotation[2] for rotation in rotations], axis=0) if rotations else None


def _angle_deg(a: Floats, b: Floats) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(a, b)), a @ b))


def _acceleration_unit(draft: Draft, entry: Entry, samples: list[ImuSample]) -> list[str]:
    gravity = _gravity(samples)
    if 0.8 < gravity < 1.25 and _accelerometer_up(samples) is not None:
        fault = f"Its acceleration is in g: gravity reads {gravity:.2f}."
        draft.add_finding(entry.topic, fault, "The rig has g in topic_units.", Remedy.RIG)
        return ["g"]
    if gravity > 1.25 * GRAVITY_MPS2:
        fault = f"Gravity reads {gravity:.0f}, which is neither m/s^2 nor g."
        draft.add_finding(entry.topic, fault, "Set the driver to m/s^2; the daemon refuses values over 2000.")
    return []


def _gyro_unit(draft: Draft, entry: Entry, samples: list[ImuSample]) -> list[str]:
    spinning = [(s, s.angular_velocity_radps) for s in samples if s.angular_velocity_radps is not None]
    if not spinning:
        return []
    fast = float(np.percentile([np.linalg.norm(rate) for _, rate in spinning], 90))
    gyro_rate, observed_rate = _turn_rates([sample for sample, _ in spinning])
    if fast > _MAX_RATE_RADPS:
        evidence = f"it often reads over {fast:.0f}"
    elif gyro_rate > _SIGNIFICANT_RADPS and gyro_rate > _MISMATCH_RATIO * observed_rate > 0:
        evidence = f"it reads {gyro_rate / observed_rate:.0f} times the turning that the IMU otherwise shows"
    else:
        return []
    draft.add_finding(
        entry.topic, f"Its gyro is in deg/s: {evidence}.", "The rig has deg/s in topic_units.", Remedy.RIG
    )
    return ["deg/s"]


def _turn_rates(samples: list[ImuSample]) -> tuple[float, float]:
    """Return the mean rotation rate by the gyro, and by the orientation.

    With no orientation, return the mean tilt rate by the gyro, and by gravity.
    """
    steps = {step: list(group) for step, group in itertools.groupby(samples, lambda s: s.stamp_ns // _STEP_NS)}
    rates = []
    for step, before in steps.items():
        if after := steps.get(step + 1):
            gyro = np.array([sample.angular_velocity_radps for sample in before + after]).mean(axis=0)
            ups = _accelerometer_up(before), _accelerometer_up(after)
            if (first := _rotations(before[-1:])) and (last := _rotations(after[-1:])):
                turn_rad = math.acos(np.clip((np.trace(first[0].T @ last[0]) - 1) / 2, -1, 1))
                rates.append((np.linalg.norm(gyro), turn_rad * 1e9 / (after[-1].stamp_ns - before[-1].stamp_ns)))
            elif ups[0] is not None and ups[1] is not None:
                tilt_rad = math.radians(_angle_deg(ups[0], ups[1]))
                rates.append((np.linalg.norm(np.cross(gyro, ups[0])), tilt_rad * 1e9 / _STEP_NS))
    gyro_rate, observed_rate = np.array(rates).mean(axis=0) if rates else (0.0, 0.0)
    return float(gyro_rate), float(observed_rate) if observed_rate > 1e-6 else 0.0


def _check_orientation(draft: Draft, entry: Entry, samples: list[ImuSample]) -> None:
    measured, reported, rotations = _accelerometer_up(samples), _orientation_up(samples), _rotations(samples)
    if flagged := entry.sampled.stream.flagged if reported is None else ():
        names = " and ".join(f"{name}_covariance" for name in flagged)
        fault = f"Its {names} start{'s' * (len(flagged) == 1)} with -1, which in ROS means not measured."
        draft.add_finding(entry.topic, fault, "If the values are real, have the driver write 0 there.")
    if reported is None and measured is None:
        entry.left_out = "it gives neither an orientation nor gravity"
        advice = "It is left out. Have the driver give an orientation, or accelerations with gravity in them."
        draft.add_finding(
            entry.topic, "It gives neither an orientation nor gravity, so it cannot say which way is up.", advice
        )
    elif reported is None:
        fault = "It gives no orientation, so roll and pitch come from its gyro and gravity, and less water is cleared."
        draft.add_finding(entry.topic, fault, "If its driver can give an orientation, turn that on.")
    elif measured is not None and (apart_deg := _angle_deg(measured, reported)) > _LEVEL_DEG:
        entry.left_out = "its orientation and its accelerometer disagree"
        cause = "north-east-down, or gravity has the wrong sign" if apart_deg > 180 - _LEVEL_DEG else "in other axes"
        fault = f"Its orientation and gravity are {apart_deg:.0f} degrees apart: the orientation is {cause}."
        draft.add_finding(entry.topic, fault, "It is left out. Set the driver to ROS's east-north-up axes.")
    elif len(rotations) > 100 and not np.ptp(rotations, axis=0).any() and np.ptp(_accelerations(samples), axis=0).any():
        entry.set("angle_sigma_deg", _UNCERTAIN_SIGMA_DEG, "its orientation never changes")
        advice = "Have the driver give a true one, or set orientation_covariance[0] to -1; then delete angle_sigma_deg."
        draft.add_finding(entry.topic, "Its orientation never changes, so the boat would always seem level.", advice)


def _check_mount(draft: Draft, entry: Entry, samples: list[ImuSample]) -> None:
    up = next(up for up in (_accelerometer_up(samples), _orientation_up(samples)) if up is not None)
    tilt_deg = _angle_deg(entry.sensor().body_from_sensor.rotation @ up, np.array([0.0, 0.0, 1.0]))
    if tilt_deg <= _LEVEL_DEG:
        return
    up_axis = _nearest_axis(up)
    axes = _AXES_BY_UP[up_axis]
    mount = {"+z": "upright", "-z": "upside down"}.get(up_axis, "on its side")
    fault = f"It is mounted {mount}: {up_axis} points up"
    if _angle_deg(rotation_from_axes(axes) @ up, np.array([0.0, 0.0, 1.0])) > _LEVEL_DEG:
        fault = f"It is mounted askew: {up_axis} is the nearest to up"
    fault += "." if entry.base_from_sensor is None else f", which is {tilt_deg:.0f} degrees from what tf says."
    entry.keys.pop("rpy_deg", None)
    entry.set("axes", axes, f"gravity shows {up_axis} up; CHECK the other two letters")
    # If forward is guessed wrong, roll and pitch are swapped, and beams that missed the water would mark it free.
    entry.set("angle_sigma_deg", _UNCERTAIN_SIGMA_DEG, "little water is cleared; delete this once axes is checked")
    advice = (
        f"The rig has axes: {axes}. Gravity cannot show which way is forward: check it, then delete angle_sigma_deg."
    )
    draft.add_finding(entry.topic, fault, advice)


def _nearest_axis(direction: Floats) -> str:
    axis = int(np.abs(direction).argmax())
    return f"{'+' if direction[axis] > 0 else '-'}{'xyz'[axis]}"


def _turn_lidars_in_its_housing(draft: Draft, imu: Entry) -> None:
    samples, frame = _samples(imu), imu.sampled.stream.frame
    up, reported = _accelerometer_up(samples), _orientation_up(samples)
    if not frame or "base" in frame or up is None or (reported is not None and _angle_deg(up, reported) > _LEVEL_DEG):
        return
    lidars = [lidar for lidar in draft.used(SensorKind.LIDAR) if lidar.sampled.stream.frame == frame]
    # Livox's driver names its IMU's frame so, whatever the cloud's frame is.
    livoxes = [lidar for lidar in draft.used(SensorKind.LIDAR) if "livox" in lidar.topic and frame == "livox_frame"]
    for lidar in lidars or livoxes * (len(livoxes) == 1):
        is_level = _angle_deg(lidar.sensor().body_from_sensor.rotation @ up, np.array([0.0, 0.0, 1.0])) <= _LEVEL_DEG
        if is_level:
            continue
        if (up_axis := _nearest_axis(up)) == "+z" or np.abs(up).max() < math.cos(math.radians(_SQUARE_DEG)):
            fault = f"It is tilted by over {_LEVEL_DEG:.0f} degrees from what the rig says, as {imu.topic} shows."
            draft.add_finding(lidar.topic, fault, "Correct its rpy_deg.")
        else:
            lidar.keys.pop("rpy_deg", None)
            lidar.set("axes", _AXES_BY_UP[up_axis], f"its own IMU shows {up_axis} up; CHECK the other two letters")
            fault = f"It is mounted {'upside down' if up_axis == '-z' else 'on its side'}, as {imu.topic} shows."
            advice = f"The rig has axes: {lidar.keys['axes']}. Gravity cannot show which way is forward: check it."
            draft.add_finding(lidar.topic, fault, advice)
