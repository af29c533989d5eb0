"""Objects followed over time."""

from masthead.perception.tracking.report import report_tracks
from masthead.perception.tracking.tracker import Tracker

__all__ = ["Tracker", "report_tracks"]
