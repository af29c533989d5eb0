"""The published geometry of the LiDARs that small boats carry."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class LidarModel:
    fov_deg: float
    vertical_fov_deg: tuple[float, float]
    beams_per_s: int
    range_m: float
    """How far it sees a surface of 10% reflectivity."""
    rows: int = 0
    """The number of evenly spaced rows. 0 for a pattern that does not repeat."""

    def resolution_deg(self, rate_hz: float, vertical_fov_deg: tuple[float, float]) -> tuple[float, float] | None:
        """The spacing of its beams, within the bounds of a rig's `resolution_deg`. None if it has no rows."""
        if not self.rows:
            return None
        across_deg = self.fov_deg * rate_hz * self.rows / self.beams_per_s
        up_deg = (vertical_fov_deg[1] - vertical_fov_deg[0]) / (self.rows - 1)
        return min(max(across_deg, 0.01), 15), min(max(up_deg, 0.01), 15)


# An OS1 is taken to run in its usual mode, of 1,024 columns at 10 Hz.
LIDAR_MODELS = {
    "VLP-16": LidarModel(360, (-15, 15), 288_000, 100, rows=16),
    "OS1-32": LidarModel(360, (-21.2, 21.2), 327_680, 90, rows=32),
    "OS1-64": LidarModel(360, (-21.2, 21.2), 655_360, 90, rows=64),
    "OS1-128": LidarModel(360, (-21.2, 21.2), 1_310_720, 90, rows=128),
    "Mid-360": LidarModel(360, (-7, 52), 200_000, 40),
    "Avia": LidarModel(70.4, (-38.6, 38.6), 240_000, 190),
    "HAP": LidarModel(120, (-12.5, 12.5), 452_000, 150),
}


def model_name(typed: str) -> str:
    """The name in LIDAR_MODELS, whatever its case, its punctuation and its maker's name. Raises ValueError."""
    for name in LIDAR_MODELS:
        if _bare(name) == _bare(typed):
            return name
    raise ValueError(
        f"{typed[:64]!r} is not one of {', '.join(LIDAR_MODELS)}; "
        "for another LiDAR, give fov_deg, vertical_fov_deg and resolution_deg"
    )


def _bare(name: str) -> str:
    return re.sub(r"velodyne|ouster|livox|[\W_]", "", name.lower())
