"""A scene's health as ROS diagnostics."""

from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from masthead.client.text import printable
from masthead.messages import Scene, SensorHealth, SensorState, Status

_LEVELS = {Status.OK: DiagnosticStatus.OK, Status.DEGRADED: DiagnosticStatus.WARN, Status.BLIND: DiagnosticStatus.ERROR}


def diagnostics(header: Any, scene: Scene, ring_cell_count: int, remark: str = "") -> Any:
    """`ring_cell_count` is of the cells in the blind ring that nobody has checked."""
    values = {"source": scene.source.name.lower(), "epoch": str(scene.epoch)}
    if scene.status is not Status.BLIND:
        own = scene.own_ship
        values |= {"age_s": f"{scene.age_s:.3f}", "unchecked_ring_cells": str(ring_cell_count)}
        values |= {"position_valid": str(own.position_valid).lower(), "heading_valid": str(own.heading_valid).lower()}
        if own.origin:
            values["origin_deg"] = f"{own.origin.latitude_deg:.8f}, {own.origin.longitude_deg:.8f}"
    causes = [remark, *(f"{failure.stage}: {failure.cause}" for failure in scene.failures)]
    overall = _status("masthead", _LEVELS[scene.status], scene.status.name.lower(), *causes)
    overall.values = [KeyValue(key=key, value=value) for key, value in values.items()]
    return DiagnosticArray(header=header, status=[overall, *map(_sensor_status, scene.sensors)])


def _sensor_status(health: SensorHealth) -> Any:
    is_well = health.state is SensorState.OK and not any(finding.degrades for finding in health.findings)
    status = Status.OK if is_well else Status.DEGRADED if health.state.delivers else Status.BLIND
    return _status(f"masthead: {health.name}", _LEVELS[status], health.state.name.lower(), health.detail)


def _status(name: str, level: bytes, *words: str) -> Any:
    message = printable(": ".join(filter(None, words)))
    return DiagnosticStatus(name=printable(name), level=level, message=message, hardware_id="masthead")
