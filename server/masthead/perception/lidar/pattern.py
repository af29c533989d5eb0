"""A LiDAR's beam pattern, as declared in the rig or learned from its returns."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints, rotation_from_rpy
from masthead.jit import kernel_no_alloc
from masthead.messages import Sensor
from masthead.perception.kernels import u32
from masthead.perception.lidar.data_sheet import DENSE_BEAMS_PER_DEG2, SPARSE_BEAMS_PER_DEG2, DataSheet, trusted_density
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.returns import to_polar

ELEVATION_BINS = 3600
_ASSUMED_SPACING_DEG = (0.4, 2.0)  # a 16-line unit's; too coarse a value merges objects, but splits none
_ESTIMATES = 9
_SAMPLED_RETURNS = 8000
_MIN_LEARNING_RANGE_M = 2.0  # nearer, a beam's offset from the scanner's centre bends its direction
_WINDOW_RANGE_M = 0.5
_WEDGE_RAD = math.radians(4)
_PROBES = 31
_MAX_SLANT = 0.15
_MIN_WEDGE_RETURNS, _MAX_WEDGE_RETURNS = 30, 8000
_SAME_BEAM_RAD = math.radians(0.03)  # a second echo of the same beam
_FINE_BEAM_SR = 0.15 * math.radians(1) ** 2  # So fine a pattern hits the smallest obstacle in every scan.
_MIN_DENSITY_SCANS, _DENSITY_SCANS, _MIN_DENSITY_RETURNS = 3, 10, 100
_MIN_ROW_RETURNS, _MAX_ROW_SHARE = 4, 0.5
_MAX_DENSITY_TRIALS = 100
_MIN_FILLED_BINS, _MIN_FILLED_SHARE = 16, 0.7


class Spacing(NamedTuple):
    """The angles between neighbouring beams."""

    horizontal_rad: float
    vertical_rad: float
    non_repeating: bool = False
    """The pattern has no rows. It is dense along its traces, and a hole between them is not a gap in an object."""


_NON_REPEATING = Spacing(math.radians(1), math.radians(1), non_repeating=True)


class Pattern:
    """One LiDAR's beam pattern. Rows come from elevation, so the result does not depend on the ring field."""

    def __init__(self, sensor: Sensor) -> None:
        self.sheet = sheet = DataSheet.of(sensor)
        horizontal_deg, vertical_deg = sheet.resolution_deg or _ASSUMED_SPACING_DEG
        self.spacing = Spacing(math.radians(horizontal_deg), math.radians(vertical_deg))
        if sheet.beams_per_deg2:
            self.spacing = _NON_REPEATING
        self.elevations = np.zeros(ELEVATION_BINS, np.bool_)
        """Which elevations have had a return, from -pi/2."""
        self.off_center_deg = np.abs((np.arange(0.5, 360) - math.degrees(sensor.fov_yaw_rad)) % 360 - 180)
        """How far each degree of azimuth, from -pi, is from the middle of the field of view."""
        self.azimuths = self.off_center_deg + 0.5 <= (sheet.fov_deg or 0) / 2
        """Which degrees are swept, from -pi."""
        self.beams_per_deg2 = sheet.beams_per_deg2
        """For a pattern that does not repeat, how many beams one scan has in each square degree. Else 0."""
        self.furthest_m = 0.0
        self.far_count = self.window_count = 0
        """About how many returns the last scan had from the world, and from the scanner's own window."""
        self.window_polar = np.empty((3, 0), np.float32)
        """A sample of the latter."""
        self._housing_from_sensor = sensor.housing_from_sensor.rotation
        self._estimates_rad: list[Floats] = []
        self._is_declared = bool(sheet.resolution_deg or sheet.beams_per_deg2)
        self._recent: list[Floats32] = []
        self._density_trials = 0
        self._lies_in_rows = False

    @property
    def has_rows(self) -> bool:
        """Whether it is known to sweep the same rows in every scan."""
        is_learnt = bool(self._estimates_rad) and (self._is_fine or self._lies_in_rows)
        return (bool(self.sheet.resolution_deg) or is_learnt) and not self.spacing.non_repeating

    @property
    def field_rad(self) -> tuple[float, float]:
        """The lowest and the highest elevation, as declared or else as returns have shown."""
        if self.sheet.vertical_fov_deg:
            return math.radians(self.sheet.vertical_fov_deg[0]), math.radians(self.sheet.vertical_fov_deg[1])
        lowest, highest = int(self.elevations.argmax()), ELEVATION_BINS - int(self.elevations[::-1].argmax())
        return (lowest / ELEVATION_BINS - 0.5) * math.pi, (highest / ELEVATION_BINS - 0.5) * math.pi

    @property
    def _is_fine(self) -> bool:
        """Only a spinning head is fine all over. A mirror's traces are as fine, but leave holes between them."""
        horizontal_rad, vertical_rad, non_repeating = self.spacing
        is_spinning = not non_repeating and int(np.count_nonzero(self.azimuths)) > 180
        return is_spinning and horizontal_rad * vertical_rad < _FINE_BEAM_SR

    def learn(self, scan: LevelledScan) -> None:
        # An odd stride visits every beam of a cloud that is stored column by column.
        stride = 1 + 2 * (len(scan.states) // (2 * _SAMPLED_RETURNS))
        sampled = np.empty(len(scan.states) // stride + 1, np.int32)
        polar = to_polar(scan.xyz_m, sampled[: _sample(scan.states, stride, sampled)], self._housing_from_sensor)
        # A declared field of view is not widened by stray returns.
        azimuths = self.azimuths.copy() if self.sheet.fov_deg else self.azimuths
        furthest_m, far_count, window_count = _mark(polar, azimuths, self.elevations)
        self.furthest_m = max(self.furthest_m, furthest_m)
        self.far_count, self.window_count = stride * far_count, stride * window_count
        self.window_polar = polar[:, polar[2] < _WINDOW_RANGE_M] if window_count else polar[:, :0]
        if self._is_declared:
            return
        is_far = polar[2] > _MIN_LEARNING_RANGE_M
        if len(self._estimates_rad) < _ESTIMATES and not self.beams_per_deg2:
            self._learn_spacing(scan, polar[0, is_far])
        if not (self._lies_in_rows or self._is_fine or self.beams_per_deg2):
            # A few scattered returns can look evenly spaced by chance, but they do not share their elevations.
            bins = _middle_bins(polar[1, is_far])
            used_count = len(np.unique(bins))
            self._lies_in_rows = len(bins) >= _MIN_ROW_RETURNS * used_count > 0 and used_count <= max(
                _MAX_ROW_SHARE * float(np.ptp(bins)), 2
            )
        if (
            not self._is_fine
            and self.beams_per_deg2 < DENSE_BEAMS_PER_DEG2
            and self._density_trials < _MAX_DENSITY_TRIALS
        ):
            self._learn_density(polar[:2, is_far], stride)

    def _learn_density(self, directions_rad: Floats32, stride: int) -> None:
        """Finds a pattern that does not repeat by its returns, which fill all elevations where rows would not."""
        self._recent = [*self._recent[1 - _DENSITY_SCANS :], directions_rad]
        azimuths_deg, elevations_deg = np.degrees(np.hstack(self._recent))
        if len(self._recent) < _MIN_DENSITY_SCANS or len(azimuths_deg) < _MIN_DENSITY_RETURNS:
            return
        # Once it has a full view of the pattern, more trials would only cost time.
        self._density_trials += self.has_rows or self.beams_per_deg2 >= 0.9 * SPARSE_BEAMS_PER_DEG2
        bins = _middle_bins(np.radians(elevations_deg))
        span = bins[-1] - bins[0] + 1
        if span < _MIN_FILLED_BINS or len(np.unique(bins)) < _MIN_FILLED_SHARE * span:
            return
        # How many other returns share a return's square degree. Squares that an object only partly fills make it low.
        _, counts = np.unique(azimuths_deg // 1 * 180 + elevations_deg // 1, return_counts=True)
        density = stride * float(counts @ (counts - 1)) / len(azimuths_deg) / len(self._recent)
        self.beams_per_deg2 = max(self.beams_per_deg2, trusted_density(round(density, 1), self.sheet.fov_deg))
        if self.beams_per_deg2:
            self.spacing = _NON_REPEATING

    def _learn_spacing(self, scan: LevelledScan, azimuths_rad: Floats32) -> None:
        """Estimate the spacing from all returns in the azimuth wedge that has the most."""
        fullest = np.bincount(((azimuths_rad + 4) / _WEDGE_RAD).astype(np.intp), minlength=1).argmax()
        wedge_from_sensor = rotation_from_rpy(0.0, 0.0, 4 - (fullest + 0.5) * _WEDGE_RAD) @ self._housing_from_sensor
        members = np.empty(_MAX_WEDGE_RETURNS, np.int32)
        members = members[: _in_wedge(scan.xyz_m, scan.states, wedge_from_sensor, members)]
        if len(members) < _MIN_WEDGE_RETURNS:
            return
        estimate_rad = _estimate_spacing(to_polar(scan.xyz_m, members, wedge_from_sensor))
        if np.isfinite(estimate_rad).all():
            self._estimates_rad.append(estimate_rad)
            horizontal_rad, vertical_rad, slant = np.median(self._estimates_rad, axis=0).tolist()
            self.spacing = _NON_REPEATING if slant > _MAX_SLANT else Spacing(horizontal_rad, vertical_rad)


def _middle_bins(elevations_rad: Floats32) -> Floats32:
    """The returns' elevation bins in order, without the highest and the lowest tenth."""
    tenth = len(elevations_rad) // 10
    return np.sort(elevations_rad * (ELEVATION_BINS / math.pi) // 1)[tenth : len(elevations_rad) - tenth]


def _estimate_spacing(polar: Floats32) -> Floats:
    """Median angles to the nearest return beside and above, and the slope to the one beside."""
    neighbours = np.empty((3, _PROBES))
    _probe(polar[0], polar[1], neighbours)
    return np.sort(neighbours)[:, _PROBES // 2]


@kernel_no_alloc
def _sample(states: Bytes, stride: int, indices: Ints) -> int:
    count = 0
    for i in range(0, len(states), stride):
        indices[u32(count)] = i
        count += states[u32(i)] == RETURN
    return count


@kernel_no_alloc
def _mark(polar: Floats32, azimuths: Flags, elevations: Flags) -> tuple[float, int, int]:
    """Flags the directions of far returns. Gives the greatest range, and the number of far and of window returns."""
    furthest, far_count, window_count = 0.0, 0, 0
    for i in range(polar.shape[1]):
        window_count += polar[2, i] < _WINDOW_RANGE_M
        if polar[2, i] > _MIN_LEARNING_RANGE_M:
            azimuths[u32(min(max(int((polar[0, i] / math.tau + 0.5) * 360), 0), 359))] = True
            elevations[u32(min(max(int((polar[1, i] / math.pi + 0.5) * ELEVATION_BINS), 0), ELEVATION_BINS - 1))] = True
            furthest, far_count = max(furthest, np.float64(polar[2, i])), far_count + 1
    return furthest, far_count, window_count


@kernel_no_alloc
def _in_wedge(xyz: Floats32, states: Bytes, rotation: Floats, members: Ints) -> int:
    count = 0
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        ahead = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z
        aside = rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z
        inside = (abs(aside) < ahead * (_WEDGE_RAD / 2)) & (ahead > _MIN_LEARNING_RANGE_M)
        if inside & (states[i] == RETURN) & (count < len(members)):
            members[count] = i
            count += 1
    return count


@kernel_no_alloc
def _probe(azimuths: Floats32, elevations: Floats32, neighbours: Floats) -> None:
    for probe in range(_PROBES):
        i, beside, above, slant = probe * len(azimuths) // _PROBES, np.inf, np.inf, 0.0
        for j in range(len(azimuths)):
            across, up = abs(azimuths[j] - azimuths[i]), abs(elevations[j] - elevations[i])
            if (across > _SAME_BEAM_RAD) & (across < beside) & (across > up):
                beside, slant = across, up / across
            if (up > _SAME_BEAM_RAD) & (up < above) & (up >= across):
                above = up
        neighbours[0, probe], neighbours[1, probe], neighbours[2, probe] = beside, above, slant
