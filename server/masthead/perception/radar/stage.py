"""Processes one radar's scan: removes own motion from the Doppler, clusters the returns, and flags clutter."""

import math

import numpy as np

from masthead.messages import RadarScan, Rig
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import UNDER_WAY_MPS, Measurements, SensorOutput, Shape, Viewpoint, observe
from masthead.perception.ownship import Motion
from masthead.perception.proximity import ProximityGrid
from masthead.perception.radar.clusters import Clusters, split_by_doppler
from masthead.perception.radar.clutter import RecentScans, sea_clutter
from masthead.perception.radar.field_of_view import FieldOfView
from masthead.perception.radar.multipath import doubled_echoes, doubled_returns
from masthead.perception.radar.parts import cut_bays
from masthead.perception.radar.returns import DOPPLER, MAX_RANGE_M, POWER, SPEED, ReturnReader
from masthead.perception.shapes import fit_shapes

_RANGE_SIGMA_M = 0.3
_BEARING_SIGMA_DEG = 1.0
_MAX_EXISTENCE, _HALF_SURE_RETURNS = 0.85, 2  # A cluster of this many returns has half of that existence.
_MULTIPATH_EXISTENCE = 0.05


class RadarStage:
    """Turns one radar's scans into measurements and coverage.

    Heights are not used: on real boats they scatter by ten metres, and weak echoes overlap clutter.
    """

    def __init__(self, name: str, rig: Rig) -> None:
        self._name = name
        self._sensor = rig.sensors[name]
        self._body_from_sensor = self._sensor.body_from_sensor
        self._reader = ReturnReader(name, rig)
        self._grid = ProximityGrid(near_m=0.8, growth_m=0.04, max_range_m=MAX_RANGE_M)
        self._recent = RecentScans()
        self._field_of_view = FieldOfView(self._sensor)

    def measure(self, scan: RadarScan, motion: Motion) -> SensorOutput:
        time_s = motion.seconds(scan.stamp_ns)
        world_from_body = motion.pose_at(time_s)
        world_from_sensor = world_from_body @ self._body_from_sensor
        viewpoint = Viewpoint(
            self._name,
            time_s,
            world_from_sensor.translation_m[:2],
            world_from_sensor.translation_m.item(2),
            self._sensor.range_sigma_m or _RANGE_SIGMA_M,
            math.radians(self._sensor.angle_sigma_deg or _BEARING_SIGMA_DEG),
        )
        own_mps = motion.velocity_at(time_s, self._body_from_sensor.translation_m)
        xyz_m, points_m, values = self._reader.read(scan, world_from_sensor.rotation, own_mps)

        clusters = split_by_doppler(self._grid.label(self._grid.cells(points_m))[0], values[DOPPLER])
        is_lone = clusters.lone_returns()
        is_new = self._recent.find_new(points_m, is_lone, viewpoint)
        clusters = clusters.without(sea_clutter(points_m, is_lone, values[POWER]) & is_new)

        labels, is_still = clusters.labels, ~(np.abs(clusters.means(values)[SPEED]) > UNDER_WAY_MPS)
        whole_lengths_m = cut_bays(points_m, labels, is_still, viewpoint.bearing_sigma_rad)
        shapes = fit_shapes(points_m, labels, len(whole_lengths_m))
        means = Clusters(labels, len(shapes)).means(values)
        is_multipath = doubled_echoes(shapes.boxes, means[DOPPLER], means[POWER])
        # The double echo of a still wall seems to move, since it has the boat's own speed in it twice.
        if np.count_nonzero(is_moving := np.abs(means[SPEED]) > UNDER_WAY_MPS):
            is_asked = is_moving[labels] & (labels >= 0)
            is_doubled = doubled_returns(points_m, values[DOPPLER], values[POWER], is_asked)
            is_moving[labels[is_asked & ~is_doubled]] = False  # One return with no source makes its cluster real.
            is_multipath |= is_moving
        existence = _MAX_EXISTENCE * shapes.point_count / (shapes.point_count + _HALF_SURE_RETURNS)
        existence[is_multipath] = _MULTIPATH_EXISTENCE
        observations = observe(
            viewpoint, Shape.CLUSTER, shapes, existence, radial_speeds_mps=means[SPEED], whole_lengths_m=whole_lengths_m
        )
        # A false alarm or a double echo keeps its detection, since it may be real, but occupies no cell.
        is_doubtful = np.concatenate([is_multipath, [True]])[labels]
        if len(self._recent) > 1:
            is_doubtful |= is_new
        sector = self._field_of_view.update(xyz_m, time_s, world_from_body)
        return SensorOutput(
            Measurements(viewpoint, observations, points_m, is_doubtful),
            Coverage(self._name, time_s, viewpoint.position_m, sector),
        )
