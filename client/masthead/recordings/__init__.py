"""Reads recordings and data sets as sequences of frames."""

from masthead.recordings.inspection.drafting import draft_rig
from masthead.recordings.inspection.rig_text import rig_text
from masthead.recordings.opening import open_recording, survey_recording
from masthead.recordings.recording import RecordedFrame, Recording

__all__ = ["RecordedFrame", "Recording", "draft_rig", "open_recording", "rig_text", "survey_recording"]
