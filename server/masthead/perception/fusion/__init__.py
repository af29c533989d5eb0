"""Joins all sensors' measurements into one list of objects. Nothing is dropped because only one sensor saw it."""

from masthead.perception.fusion.detections import outline_in_images, report_detections
from masthead.perception.fusion.objects import FusedObject, FusedObjects, joined
from masthead.perception.fusion.stage import fuse

__all__ = ["FusedObject", "FusedObjects", "fuse", "joined", "outline_in_images", "report_detections"]
