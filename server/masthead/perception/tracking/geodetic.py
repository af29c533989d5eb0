"""Converts many places on the sea from world to latitude and longitude."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc
from masthead.messages import LatLon
from masthead.perception.vectors import Vectors

_EQUATOR_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84


def latitudes_and_longitudes_deg(places_m: Vectors, origin: LatLon) -> tuple[Floats, Floats]:
    """For a place on the ellipsoid itself, the latitude has a closed form."""
    latitudes_deg, longitudes_deg = np.empty(len(places_m)), np.empty(len(places_m))
    _convert(places_m, math.radians(origin.latitude_deg), float(origin.longitude_deg), latitudes_deg, longitudes_deg)
    return latitudes_deg, longitudes_deg


@kernel_no_alloc
def _convert(places: Vectors, latitude_rad: float, longitude_deg: float, latitudes: Floats, longitudes: Floats) -> None:
    cos, sin = math.cos(latitude_rad), math.sin(latitude_rad)
    flatness = 1 - _ECCENTRICITY_SQUARED * sin * sin
    across_radius_m = _EQUATOR_M / math.sqrt(flatness)
    meridian_radius_m = across_radius_m * (1 - _ECCENTRICITY_SQUARED) / flatness
    for k in range(len(places)):
        east_m, north_m = places[k].real, places[k].imag
        # The sea curves away below the tangent plane: by 31 m at 20 km.
        up_m = east_m * east_m / (-2 * across_radius_m) - north_m * north_m / (2 * meridian_radius_m)
        outward_m = (across_radius_m + up_m) * cos - north_m * sin  # from the Earth's axis, in the origin's meridian
        polar_m = (across_radius_m * (1 - _ECCENTRICITY_SQUARED) + up_m) * sin + north_m * cos
        latitudes[k] = math.degrees(math.atan2(polar_m, (1 - _ECCENTRICITY_SQUARED) * math.hypot(outward_m, east_m)))
        longitudes[k] = (longitude_deg + math.degrees(math.atan2(east_m, outward_m)) + 180) % 360 - 180
