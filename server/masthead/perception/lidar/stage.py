"""Processes one LiDAR's scan, from raw points to outlines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import LidarScan, Rig
from masthead.perception.camera import Band
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import Coverage, Sector
from masthead.perception.kernels import u32
from masthead.perception.lidar.clustering import Clusterer
from masthead.perception.lidar.coverage import BeamCoverage
from masthead.perception.lidar.leveller import Levelled, Leveller
from masthead.perception.lidar.levelling import LevelledScan
from masthead.perception.lidar.pattern import Pattern, Spacing
from masthead.perception.lidar.rain import SPRAY_RANGE_M
from masthead.perception.lidar.returns import Returns, gather, select
from masthead.perception.lidar.stacks import find_doubtful
from masthead.perception.lidar.sweep import SweepCheck
from masthead.perception.lidar.water import Water, above_water, find_water, mirrored_up, split_overhead
from masthead.perception.measurements import Measurements, SensorOutput, Shape, Viewpoint, observe
from masthead.perception.ownship import Motion
from masthead.perception.shapes import Shapes, fit_shapes

_RANGE_SIGMA_M = 0.03
_BEARING_SIGMA_DEG = 0.15
_OVERHEAD_CLEARANCE_M = 0.5
_WAVE_HEIGHT_M = 0.3
_MAX_SPRAY_LENGTH_M = 3.0
_SOLID_EXISTENCE, _WAVE_EXISTENCE, _FAR_M = 0.5, 0.15, 40.0
_CLUTTER, _SOLID = 1, 2


class PreparedScan(NamedTuple):
    levelled: Levelled
    water: Water
    spacing: Spacing
    returns: Returns
    """The returns that are above the water, and low enough to be in the boat's way."""
    overhead: Ints
    shoal: Ints
    """The indices of the returns that were taken for water, but could be a beach or a far, low thing."""
    sunken: Ints
    """The indices of the returns that were taken for water, but that water could not have given."""

    @property
    def scan(self) -> LevelledScan:
        return self.levelled.scan


class LidarStage:
    def __init__(self, name: str, rig: Rig, config: PerceptionConfig) -> None:
        self._name = name
        self._sensor = sensor = rig.sensors[name]
        self._air_draught_m = rig.air_draught_m if sensor.position_m else None
        self._housing_from_sensor = sensor.housing_from_sensor.rotation
        self._hull_boxes_m = np.array([box.min_m + box.max_m for box in rig.hull], np.float32).reshape(-1, 6)
        self._range_sigma_m = sensor.range_sigma_m or _RANGE_SIGMA_M
        self._pattern = Pattern(sensor)
        self._fov_axis = sensor.body_from_fov.rotation[:, 0]
        self._leveller = Leveller(sensor, self._hull_boxes_m, self._pattern)
        self._sweep = SweepCheck(sensor, self._pattern)
        self.clusterer = Clusterer(self._range_sigma_m, bool(sensor.body_from_housing.rotation[2, 2] < 0), config)
        self._coverage = BeamCoverage(
            sensor, self._pattern, self._hull_boxes_m, config.smallest_obstacle_m, self._air_draught_m
        )

    def prepare(self, raw: LidarScan, motion: Motion) -> PreparedScan:
        """Levels the scan and removes the water. Evaluation runs other clusterers on the result."""
        levelled = self._leveller.level(raw, motion)
        scan = levelled.scan
        water = find_water(scan, self._sensor.position_m is not None, levelled.tilt_sigma_rad)
        ripples, sunken = find_doubtful(scan, levelled.stacked, water, self._air_draught_m or math.inf)
        above, shoal = above_water(scan, water, ripples)
        in_the_way, overhead = above, above[:0]
        if self._air_draught_m is not None:
            in_the_way, overhead = split_overhead(scan, water, above, self._air_draught_m + _OVERHEAD_CLEARANCE_M)
        returns = select(scan, in_the_way, self._housing_from_sensor)
        return PreparedScan(levelled, water, self._pattern.spacing, returns, overhead, shoal, sunken)

    def cluster(self, prepared: PreparedScan, bands: Sequence[Band]) -> tuple[Ints, Floats]:
        return self.clusterer.both_stages(prepared.scan, prepared.returns, prepared.spacing, prepared.water, bands)

    def measure(self, raw: LidarScan, motion: Motion, bands: Sequence[Band] = ()) -> SensorOutput:
        levelled, water, _, returns, overhead, shoal, sunken = prepared = self.prepare(raw, motion)
        scan = levelled.scan
        labels, whole_lengths_m = self.cluster(prepared, bands)
        shapes = fit_shapes(returns.points_m, labels, len(whole_lengths_m))

        viewpoint = self._viewpoint(scan)
        scores = existence(shapes, prepared)
        observations = observe(viewpoint, Shape.OUTLINE, shapes, scores, whole_lengths_m=whole_lengths_m)
        if len(overhead):
            spans = select(scan, overhead, self._housing_from_sensor)
            above = fit_shapes(spans.points_m, *self.clusterer.stage_one(spans))
            observations += observe(viewpoint, Shape.OUTLINE, above, existence(above, prepared), overhead=True)
        ahead_x, ahead_y, _ = scan.world_from_body.rotation.dot(self._fov_axis).tolist()
        sector = Sector(math.atan2(ahead_y, ahead_x), math.radians(self._pattern.sheet.fov_deg or 360) / 2)

        points_m, kinds = returns.points_m, np.zeros(len(labels) + len(sunken), np.uint8)
        _find_kinds(labels, shapes.boxes, scores, np.empty(len(scores) + 1, np.uint8), kinds)
        is_clutter, is_solid = kinds == _CLUTTER, kinds == _SOLID
        is_unswept, findings = self._sweep.check(raw, scan.time_s)
        beams, limit = self._coverage.beams(
            levelled, water, returns, labels < 0, is_solid[: len(labels)], np.concatenate((shoal, sunken)), is_unswept
        )
        raised_m = mirrored_up(gather(scan.points_m, sunken), water)
        if len(sunken):  # They occupy the grid, but are too doubtful to make objects.
            points_m = np.concatenate((points_m, raised_m), axis=1)
            labels = np.concatenate((labels, np.full(len(sunken), -1, np.int32)))
        return SensorOutput(
            Measurements(viewpoint, observations, points_m, is_clutter, is_solid, dense=True, labels=labels),
            Coverage(self._name, scan.time_s, viewpoint.position_m, sector, beams, limit=limit),
            findings=levelled.findings + findings,
        )

    def _viewpoint(self, scan: LevelledScan) -> Viewpoint:
        bearing_sigma_rad = math.radians(self._sensor.angle_sigma_deg or _BEARING_SIGMA_DEG)
        return Viewpoint(
            self._name,
            scan.time_s,
            scan.scanner_m[:2],
            float(scan.scanner_m[2]),
            self._range_sigma_m,
            bearing_sigma_rad,
        )


def existence(shapes: Shapes, prepared: PreparedScan) -> Floats:
    """The probability that each shape is a real object, which rises with its number of returns.

    It is low for a shape that is no higher than a wave, or as porous as spray, so that the tracker confirms it only if
    it persists.
    """
    water, spacing, scores = prepared.water, prepared.spacing, np.empty(len(shapes))
    _existence(
        shapes.point_count, shapes.boxes, shapes.z_range_m, water.plane, 2 * water.sigma_rad, water.measured_to_m,
        spacing.horizontal_rad * spacing.vertical_rad, scores,
    )  # fmt: skip
    return scores


@kernel_no_alloc
def _existence(
    counts: Ints,
    boxes: Floats,
    z_ranges: Floats,
    plane: Floats,
    tilt_error: float,
    measured_to: float,
    beam_sr: float,
    scores: Floats,
) -> None:
    for k in range(len(counts)):
        x, y, length, top, height = (
            boxes[k, 0],
            boxes[k, 1],
            boxes[k, 2],
            z_ranges[k, 1],
            z_ranges[k, 1] - z_ranges[k, 0],
        )
        distance = math.sqrt(x * x + y * y)
        crest = plane[0] * x + plane[1] * y + plane[2] + _WAVE_HEIGHT_M + tilt_error * max(distance - measured_to, 0.0)
        wave_like = (top < crest) & (height < _WAVE_HEIGHT_M)
        porous = counts[k] * distance * distance * beam_sr < 0.25 * length * height
        spray_like = (distance < SPRAY_RANGE_M) & (length < _MAX_SPRAY_LENGTH_M) & porous
        scores[k] = (0.3 if wave_like | spray_like else 0.98) * counts[k] / (counts[k] + 2.3)


@kernel_no_alloc
def _find_kinds(labels: Ints, boxes: Floats, scores: Floats, by_label: Bytes, kinds: Bytes) -> None:
    """One or two far returns at the height of a wave are most likely waves. They are detected, but occupy no cell."""
    by_label[0] = _CLUTTER  # It begins at label -1.
    for k in range(len(scores)):
        is_wave = (scores[k] < _WAVE_EXISTENCE) & (math.hypot(boxes[k, 0], boxes[k, 1]) > _FAR_M)
        by_label[k + 1] = _CLUTTER * is_wave + _SOLID * (scores[k] >= _SOLID_EXISTENCE)
    for i in range(len(labels)):
        kinds[i] = by_label[u32(labels[i] + 1)]
