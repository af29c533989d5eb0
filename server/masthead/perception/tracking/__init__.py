"""Objects followed over time."""

from masthead.perception.tracking.report import report_tracks
from masthead.perception.tracking.tracker import Round, Tracker

__all__ = ["Round", "Tracker", "report_tracks"]
