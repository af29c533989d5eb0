"""Where each sensor looks, how far, and where it is blind. Angles are anticlockwise from world's x."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from masthead.messages import CellReason, Grid, Rig, Scene, Sensor, SensorKind
from masthead.messages.lidar_models import LIDAR_MODELS

_RANGE_STEP_M = 5


@dataclass(frozen=True)
class Coverage:
    name: str
    working: bool
    x: float
    y: float
    axis_rad: float
    fov_rad: float | None
    """None if the rig does not say."""
    range_m: float | None
    blind_rad: list[tuple[float, float]]
    """The start and the width of each sector in its view that a check has found blind."""


def coverages(scene: Scene, rig: Rig) -> Iterator[Coverage]:
    world_from_body = scene.own_ship.world_from_body
    for index, health in enumerate(scene.sensors):
        sensor = rig.sensors.get(health.name)
        if sensor is None or not sensor.is_lookout:
            continue
        pose = world_from_body @ sensor.body_from_fov
        x, y = pose.translation_m[:2].tolist()
        axis_rad = 0.0 if sensor.north_referenced else pose.yaw_rad  # as the daemon takes it
        range_m = sensor.range_m
        if range_m is None and sensor.kind is SensorKind.LIDAR:
            range_m = _watched_range_m(scene.grid, index, x, y)
        for finding in health.findings:
            if finding.range_m is not None:
                range_m = min(range_m or math.inf, float(round(finding.range_m)))
        sectors = (sector for finding in health.findings for sector in finding.blind_sectors)
        blind_rad = [(world_from_body.yaw_rad + sector.start_rad, sector.width_rad) for sector in sectors]
        yield Coverage(health.name, health.state.delivers, x, y, axis_rad, _fov_rad(sensor), range_m, blind_rad)


def _fov_rad(sensor: Sensor) -> float | None:
    if lens := sensor.lens:
        rays = lens.unproject(np.array([[0.0, lens.cy_px], [lens.width_px - 1.0, lens.cy_px]]))
        width_rad = float(np.ptp(np.arctan2(rays[:, 0], rays[:, 2])))
        return width_rad if math.isfinite(width_rad) else None
    fov_deg = sensor.fov_deg or (LIDAR_MODELS[sensor.model].fov_deg if sensor.model else None)
    return math.radians(fov_deg) if fov_deg else math.tau if sensor.kind is SensorKind.CONTACTS else None


def _watched_range_m(grid: Grid, index: int, x: float, y: float) -> float | None:
    """How far the grid shows a sensor to watch the water. It is rounded, so that it does not flicker."""
    if grid.sensors is None or grid.reasons is None:
        return None
    watched = (grid.sensors == index) & ~grid.occupied & (grid.reasons != CellReason.CLUTTER)
    if not watched.any():
        return None
    east_m, north_m = (grid.centers_m(watched) - (x, y)).T
    return float(_RANGE_STEP_M * round(np.hypot(east_m, north_m).max() / _RANGE_STEP_M))
