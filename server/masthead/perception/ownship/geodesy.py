"""Converts latitude and longitude to world, which is the plane that touches the Earth at the origin."""

import pymap3d

from masthead.messages import LatLon


def east_north_up_m(place: LatLon, origin: LatLon) -> tuple[float, float, float]:
    east_m, north_m, up_m = pymap3d.geodetic2enu(
        place.latitude_deg, place.longitude_deg, 0.0, origin.latitude_deg, origin.longitude_deg, 0.0
    )
    return float(east_m), float(north_m), float(up_m)
