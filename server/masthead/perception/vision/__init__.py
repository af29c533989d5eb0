"""What a network adds to a camera: classed objects, water, and depth that ranging sensors correct."""

from masthead.perception.vision.seen import Picture, Seen
from masthead.perception.vision.stage import VisionStage

__all__ = ["Picture", "Seen", "VisionStage"]
