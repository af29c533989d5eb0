"""Converts latitude and longitude to world, which is the plane that touches the Earth at the origin."""

import math

import numpy as np
import pymap3d

from masthead.geometry import Floats
from masthead.messages import LatLon, OwnShip, limits

_WGS84 = pymap3d.Ellipsoid.from_name("wgs84")  # Otherwise each call would build it twice.


def east_north_up_m(place: LatLon, origin: LatLon) -> tuple[float, float, float]:
    east_m, north_m, up_m = pymap3d.geodetic2enu(
        place.latitude_deg, place.longitude_deg, 0.0, origin.latitude_deg, origin.longitude_deg, 0.0, _WGS84
    )
    return float(east_m), float(north_m), float(up_m)


def place_in_world_m(place: LatLon, own: OwnShip) -> Floats | None:
    """None if world has no origin, or the place is out of range. The far side of the Earth would project nearby."""
    if own.origin is None:
        return None
    enu_m = east_north_up_m(place, own.origin)
    in_range = math.dist(enu_m, (*own.position_m, 0.0)) <= limits.MAX_CONTACT_RANGE_M
    return np.array(enu_m[:2], np.float64) if in_range else None
