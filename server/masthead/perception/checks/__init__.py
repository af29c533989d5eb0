"""Checks on each sensor, which decide how far it is trusted, its health and the scene's status."""

from masthead.perception.checks.health import HealthMonitor, SensorTiming, usual_period_s, with_remarks
from masthead.perception.checks.odometry import Odometer
from masthead.perception.checks.visibility import VisibilityCheck

__all__ = ["HealthMonitor", "Odometer", "SensorTiming", "VisibilityCheck", "usual_period_s", "with_remarks"]
