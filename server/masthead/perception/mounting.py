"""Reports a sensor's measured mounting in the form that the rig takes."""

import math

from masthead.geometry import Floats, rpy_from_rotation
from masthead.messages import Finding, FindingKind, Sensor

_SERIOUS_RAD = math.radians(1)


def mounting_finding(sensor: Sensor, turn: Floats, angle_rad: float, text: str) -> Finding:
    """`turn` is the rotation in body, by `angle_rad`, from the rig's mounting to the true one."""
    rpy_rad = rpy_from_rotation(turn @ sensor.body_from_housing.rotation)
    rpy_deg = tuple(round(math.degrees(each), 2) + 0.0 for each in rpy_rad)
    text = f"{text}; write rpy_deg: {list(rpy_deg)}"
    return Finding(FindingKind.MOUNTING, text, abs(angle_rad) > _SERIOUS_RAD, rpy_deg=rpy_deg)
