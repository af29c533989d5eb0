"""Checks on each sensor, which decide its health and the scene's status."""

from masthead.perception.checks.health import HealthMonitor, SensorTiming, usual_period_s, with_remarks

__all__ = ["HealthMonitor", "SensorTiming", "usual_period_s", "with_remarks"]
