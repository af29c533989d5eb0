"""Tracks objects over time."""

from masthead.perception.tracking.tracker import Tracker, TrackerInput, TrackerOutput

__all__ = ["Tracker", "TrackerInput", "TrackerOutput"]
