"""Frames to scenes, on the data's time alone: no gRPC, files or clock."""

from masthead.perception.config import PerceptionConfig
from masthead.perception.pipeline import Pipeline, PipelineOutput
from masthead.perception.stages import InlineRunner

__all__ = ["InlineRunner", "PerceptionConfig", "Pipeline", "PipelineOutput"]
