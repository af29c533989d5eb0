"""What a network adds to a camera: classed objects, water, and depth that ranging sensors correct."""

from masthead.perception.vision.stage import Seen, VisionStage

__all__ = ["Seen", "VisionStage"]
