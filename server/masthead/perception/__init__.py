"""Frames to scenes, on the data's time alone: no gRPC, files or clock."""

from masthead.perception.config import PerceptionConfig
from masthead.perception.pipeline import Pipeline

__all__ = ["PerceptionConfig", "Pipeline"]
