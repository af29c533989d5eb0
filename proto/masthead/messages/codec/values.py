"""Encodes and decodes the small values that messages are made of."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import Message

from masthead.geometry import Floats
from masthead.messages.errors import InputError
from masthead.messages.frame import LatLon
from masthead.messages.rig import SensorKind
from masthead.v1 import geometry_pb2, rig_pb2


def present(message: Message, name: str) -> Any:
    """A field's value, or None where it is unset."""
    return getattr(message, name) if message.HasField(name) else None


def encode_vector(vector: Floats | None, axes: str = "xy") -> Any:
    """Converts a vector to a dictionary that a message's constructor accepts for a Vector2, Vector3 or Quaternion."""
    if vector is None:
        return None
    values = np.asarray(vector, dtype=np.float64)
    if values.shape != (len(axes),):
        raise InputError(f"({', '.join(axes)})", f"expected {len(axes)} numbers, not shape {values.shape}")
    return dict(zip(axes, values.tolist(), strict=True))


def decode_vector(message: Message, name: str, axes: str = "xy") -> Floats | None:
    vector = present(message, name)
    return None if vector is None else np.array([getattr(vector, axis) for axis in axes])


def decode_points(points: Iterable[geometry_pb2.Vector2]) -> Floats:
    return np.array([(point.x, point.y) for point in points]).reshape(-1, 2)


def encode_lat_lon(place: LatLon | None) -> geometry_pb2.LatLon | None:
    return None if place is None else geometry_pb2.LatLon(**vars(place))


def decode_lat_lon(message: Message, name: str) -> LatLon | None:
    place = present(message, name)
    return None if place is None else LatLon(place.latitude_deg, place.longitude_deg)


@cache
def encode_kind(kind: SensorKind) -> "rig_pb2.SensorKind.ValueType":
    return rig_pb2.SensorKind.Value(f"SENSOR_KIND_{kind.name}")


def decode_kind(number: int) -> SensorKind | None:
    return next((kind for kind in SensorKind if encode_kind(kind) == number), None)
