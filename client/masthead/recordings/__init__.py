"""Recordings and data sets as frames."""

from masthead.recordings.opening import open_recording
from masthead.recordings.recording import Recording, Take

__all__ = ["Recording", "Take", "open_recording"]
