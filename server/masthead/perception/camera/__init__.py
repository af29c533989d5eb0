"""What a camera adds: the sky-sea boundary, and each object's place in the image."""

from masthead.perception.camera.boxes import image_boxes
from masthead.perception.camera.horizon import find_horizon
from masthead.perception.camera.view import View

__all__ = ["View", "find_horizon", "image_boxes"]
