"""Joins all sensors' measurements into one list of objects. Nothing is dropped because only one sensor saw it."""

from masthead.perception.fusion.contours import image_contours
from masthead.perception.fusion.detections import report_detections
from masthead.perception.fusion.image_boxes import image_boxes
from masthead.perception.fusion.objects import FusedObject, FusedObjects, joined
from masthead.perception.fusion.stage import fuse

__all__ = ["FusedObject", "FusedObjects", "fuse", "image_boxes", "image_contours", "joined", "report_detections"]
