"""Estimates how the boat moved, and checks whether any sensor gives its heading."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymap3d

from masthead.geometry import Floats, Pose, planar_rotation, rotation_from_quaternion, wrap_rad, yaw_from_heading
from masthead.messages import ImuSample, NavigationFix, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry

_SEGMENT_S = (0.9, 2.5)  # long enough to average out a receiver's noise, and short enough to be straight
_UNDER_WAY_MPS = 0.7
_AGREEING_DEG = 15.0
_MIN_SEGMENTS, _MAX_UNSTEADINESS = 3, 0.3
_MAX_LEEWAY_RAD, _MAX_VELOCITY_ERROR = math.radians(45), 0.35  # The second is a share of the speed.


@dataclass(frozen=True)
class Segment:
    """The boat's motion over one or two seconds."""

    middle_ns: int
    velocity_mps: Floats  # east, north
    yaw_rad: float | None
    reported_mps: Floats | None
    """The velocity that the receiver itself gave."""

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity_mps)

    @property
    def velocity_in_body_mps(self) -> Floats:
        """The velocity in the body frame. With no heading, the boat is assumed to move bow first."""
        if self.yaw_rad is None:
            return np.array([self.speed_mps, 0.0, 0.0])
        return np.append(planar_rotation(-self.yaw_rad) @ self.velocity_mps, 0.0)


def fix_positions_m(draft: Draft) -> list[tuple[NavigationFix, Floats]]:
    """Return each sampled fix with its position (east, north)."""
    return _positions_m(draft.used(SensorKind.NAVIGATION))


def _positions_m(receivers: list[Entry]) -> list[tuple[NavigationFix, Floats]]:
    fixes = [sample for entry in receivers for sample in entry.sampled.samples if isinstance(sample, NavigationFix)]
    found, origin = [], None
    for fix in fixes:
        position_m = fix.local_m
        if (at := fix.geodetic) and (at.latitude_deg or at.longitude_deg):
            origin = origin or (at.latitude_deg, at.longitude_deg, 0.0)
            position_m = np.array(pymap3d.geodetic2enu(at.latitude_deg, at.longitude_deg, 0.0, *origin)[:2])
        if position_m is not None and np.isfinite(position_m).all():
            found.append((fix, position_m))
    return found


def segments_under_way(draft: Draft) -> list[Segment]:
    return _segments(fix_positions_m(draft))


def _segments(positions: list[tuple[NavigationFix, Floats]]) -> list[Segment]:
    segments, first = [], 0
    for last, (fix, position_m) in enumerate(positions):
        start, start_m = positions[first]
        if (elapsed_s := (fix.stamp_ns - start.stamp_ns) * 1e-9) >= _SEGMENT_S[0] or elapsed_s < 0:
            if 0 < elapsed_s <= _SEGMENT_S[1]:
                middle, middle_ns = positions[(first + last) // 2][0], (start.stamp_ns + fix.stamp_ns) // 2
                yaw_rad = None if middle.heading_rad is None else yaw_from_heading(middle.heading_rad)
                segments.append(Segment(middle_ns, (position_m - start_m) / elapsed_s, yaw_rad, middle.velocity_mps))
            first = last
    return [segment for segment in segments if segment.speed_mps > _UNDER_WAY_MPS]


class Disagreement(NamedTuple):
    """How far a receiver's heading and velocity are from the way that its positions move. None if that is not known."""

    heading_rad: float | None
    velocity_share: float | None


def disagreement(receiver: Entry) -> Disagreement:
    segments, to_body_rad = _segments(_positions_m([receiver])), _child_yaw_rad(receiver)
    courses = np.array([complex(*each.velocity_mps) for each in segments])
    if len(courses) < _MIN_SEGMENTS or np.median(np.abs(courses[1:] / courses[:-1] - 1)) > _MAX_UNSTEADINESS:
        return Disagreement(None, None)  # The positions hop about too much to show a course.
    yaws_rad = np.array([each.yaw_rad for each in segments], np.float64) - to_body_rad
    reported = np.array([math.nan if each.reported_mps is None else complex(*each.reported_mps) for each in segments])

    def median(errors: Floats) -> float | None:
        return float(np.nanmedian(errors)) if np.isfinite(errors).sum() >= _MIN_SEGMENTS else None

    return Disagreement(
        median(np.abs(np.angle(np.exp(1j * yaws_rad) / courses))), median(np.abs(reported / courses - 1))
    )


def _child_yaw_rad(receiver: Entry) -> float:
    """The samples were read before tf was, so they have the heading of the Odometry's child frame."""
    return 0.0 if receiver.base_from_sensor is None else receiver.base_from_sensor.yaw_rad


def check_heading(draft: Draft) -> None:
    for entry in draft.used(SensorKind.NAVIGATION):
        fixes = [fix for fix, _ in fix_positions_m(draft)]
        if not fixes:
            draft.add_finding(entry.topic, "It had no fix wherever it was looked at.", "Check its antenna.")
        elif all(fix.heading_rad is None for fix in fixes):
            _look_for_imu_heading(draft, entry)
        errors = disagreement(entry)
        if (errors.heading_rad or 0) > _MAX_LEEWAY_RAD:
            fault = f"Its heading is over {math.degrees(_MAX_LEEWAY_RAD):.0f} degrees off the way that the boat moves."
            advice = "Unless the boat went sideways or astern, set the driver to east-north-up, or correct rpy_deg."
            draft.add_finding(entry.topic, fault, advice)
        if (errors.velocity_share or 0) > _MAX_VELOCITY_ERROR:
            fault = "Its twist does not agree with the way that its positions move."
            draft.add_finding(entry.topic, fault, "ROS wants it in the child frame, and not in east and north.")


def _look_for_imu_heading(draft: Draft, receiver: Entry) -> None:
    fault = "It gives positions but no heading, so they are not used and scenes are centred on the boat."
    advice = "Record an Odometry, or set north_referenced on an IMU whose yaw is from east."
    segments = segments_under_way(draft)
    for imu in draft.used(SensorKind.IMU):
        oriented = [
            (sample.stamp_ns, sample.orientation_xyzw)
            for sample in imu.sampled.samples
            if isinstance(sample, ImuSample) and sample.orientation_xyzw is not None
        ]
        if not oriented or len(segments) < _MIN_SEGMENTS:
            continue
        stamps_ns, sensor_from_body = np.array([ns for ns, _ in oriented]), imu.sensor().body_from_sensor.inverse()
        errors_rad = []
        for segment in segments:
            xyzw = oriented[int(np.abs(stamps_ns - segment.middle_ns).argmin())][1]
            yaw_rad = (Pose(rotation_from_quaternion(xyzw)) @ sensor_from_body).yaw_rad
            errors_rad.append(abs(wrap_rad(yaw_rad - math.atan2(segment.velocity_mps[1], segment.velocity_mps[0]))))
        if (error_deg := math.degrees(np.median(errors_rad))) < _AGREEING_DEG:
            imu.propose("north_referenced", True, f"its yaw is within {error_deg:.0f} degrees of the course made good")
            advice = f"The IMU's yaw follows the course: if it has a compass, uncomment {imu.name}'s north_referenced."
        else:
            advice += f" This one's is {error_deg:.0f} degrees off the course."
    draft.add_finding(receiver.topic, fault, advice)
