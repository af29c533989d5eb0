"""Converts Foxglove's JSON camera messages to objects with the fields of their ROS counterparts."""

import base64
import json
from types import SimpleNamespace

COMPRESSED_IMAGE, RAW_IMAGE = "foxglove.CompressedImage", "foxglove.RawImage"
CAMERA_CALIBRATION = "foxglove.CameraCalibration"


def from_json(type_name: str, data: bytes) -> SimpleNamespace:
    if type_name not in (COMPRESSED_IMAGE, RAW_IMAGE, CAMERA_CALIBRATION):
        raise ValueError("of JSON messages, only Foxglove's images and calibrations are read")
    fields = json.loads(data)
    stamp = SimpleNamespace(sec=int(fields["timestamp"]["sec"]), nanosec=int(fields["timestamp"]["nsec"]))
    message = SimpleNamespace(header=SimpleNamespace(stamp=stamp, frame_id=str(fields.get("frame_id", ""))))
    if type_name == CAMERA_CALIBRATION:
        message.k, message.d, message.r, message.p = ([float(number) for number in fields[key]] for key in "KDRP")
        message.distortion_model = str(fields["distortion_model"])
    else:
        message.data = base64.b64decode(fields["data"])
    if type_name == COMPRESSED_IMAGE:
        message.format = str(fields["format"])
    else:
        message.width, message.height = int(fields["width"]), int(fields["height"])
    if type_name == RAW_IMAGE:
        message.encoding, message.step = str(fields["encoding"]), int(fields["step"])
    return message
