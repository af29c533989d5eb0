"""Where a LiDAR's beams point: as the rig declares, or as its returns have shown."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.messages import Sensor
from masthead.perception.kernels import kernel
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.returns import to_polar

ELEVATION_BINS = 3600
_ASSUMED_SPACING_DEG = (0.4, 2.0)  # a 16-line unit's: too coarse links too much, but shreds nothing
_ESTIMATES = 9
_SAMPLED_RETURNS = 8000
_MIN_LEARNING_RANGE_M = 2.0  # nearer, a beam's offset from the scanner's centre bends its direction
_WEDGE_RAD = math.radians(4)
_PROBES = 64
_MAX_WEDGE_RETURNS = 8000
_TWIN_RAD = math.radians(0.03)  # a second echo of the same beam


class Pattern:
    """Rows come from elevation, never from the ring field, so a scan gives the same objects without one."""

    def __init__(self, sensor: Sensor) -> None:
        self.spacing_rad = np.radians(sensor.resolution_deg or _ASSUMED_SPACING_DEG)
        """Between beams: horizontal, vertical."""
        self.elevations = np.zeros(ELEVATION_BINS, np.bool_)
        """Which elevations have a beam, from -pi/2."""
        self.azimuths = np.abs(np.arange(-179.5, 180)) + 0.5 <= (sensor.fov_deg or 0) / 2
        """Which degrees are swept, from -pi."""
        self.furthest_m = 0.0
        self._sensor = sensor
        self._housing_from_sensor = sensor.housing_from_sensor.rotation
        self._estimates_rad: list[Floats] = []
        if sensor.vertical_fov_deg and sensor.resolution_deg:
            low_deg, high_deg = sensor.vertical_fov_deg
            beams_deg = np.linspace(low_deg, high_deg, round((high_deg - low_deg) / sensor.resolution_deg[1]) + 1)
            bins = np.minimum((beams_deg + 90) / 180 * ELEVATION_BINS, ELEVATION_BINS - 1)
            self.elevations[bins.astype(int)] = True

    def learn(self, scan: LevelledScan) -> None:
        learning_spacing = not self._sensor.resolution_deg and len(self._estimates_rad) < _ESTIMATES
        # An odd stride visits every beam of a cloud that is stored column by column.
        stride = 1 if learning_spacing else 1 + 2 * (len(scan.states) // (2 * _SAMPLED_RETURNS))
        indices = (np.flatnonzero(scan.states[::stride] == RETURN) * stride).astype(np.int32)
        polar = to_polar(scan.xyz_m, indices, self._housing_from_sensor)
        # What the rig declares is not widened by stray returns.
        azimuths = self.azimuths.copy() if self._sensor.fov_deg else self.azimuths
        elevations = self.elevations.copy() if self._sensor.vertical_fov_deg else self.elevations
        self.furthest_m = max(self.furthest_m, _mark(polar, azimuths, elevations))
        if learning_spacing and np.isfinite(estimate_rad := _estimate_spacing(polar)).all():
            self._estimates_rad.append(estimate_rad)
            self.spacing_rad = np.median(self._estimates_rad, axis=0)


@kernel
def _mark(polar: Floats32, azimuths: Flags, elevations: Flags) -> float:
    """Flags the directions of returns, and gives the greatest range."""
    furthest = 0.0
    for i in range(polar.shape[1]):
        if polar[2, i] > _MIN_LEARNING_RANGE_M:
            azimuths[min(max(int((polar[0, i] / math.tau + 0.5) * 360), 0), 359)] = True
            elevations[min(max(int((polar[1, i] / math.pi + 0.5) * ELEVATION_BINS), 0), ELEVATION_BINS - 1)] = True
            furthest = max(furthest, polar[2, i])
    return furthest


@kernel
def _estimate_spacing(polar: Floats32) -> Floats:
    """Median angles to the nearest return beside and above, in the fullest wedge. NaN if it is too thin."""
    wedges = ((polar[0] + np.float32(4)) * np.float32(1 / _WEDGE_RAD)).astype(np.int32)
    members = np.flatnonzero(wedges == np.bincount(wedges, minlength=1).argmax())[:_MAX_WEDGE_RETURNS]
    azimuths, elevations = polar[0][members], polar[1][members]
    spacing = np.full(2, np.nan)
    if len(members) < 30:
        return spacing
    nearest = np.full((2, _PROBES), np.inf)
    for probe in range(_PROBES):
        i = probe * len(members) // _PROBES
        for j in range(len(members)):
            across, up = abs(azimuths[j] - azimuths[i]), abs(elevations[j] - elevations[i])
            if max(across, up) > _TWIN_RAD:
                direction = 0 if across > 2 * up else 1 if up > across else -1
                if direction >= 0:
                    nearest[direction, probe] = min(nearest[direction, probe], max(across, up))
    for direction in range(2):
        spacing[direction] = np.sort(nearest[direction])[_PROBES // 2]
    return spacing
