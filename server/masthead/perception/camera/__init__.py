"""What a camera adds: the sky-sea boundary, and each object's box and contour in the image."""

from masthead.perception.camera.band import Band, horizon_bands, in_any_band
from masthead.perception.camera.boxes import image_boxes
from masthead.perception.camera.contours import image_contours
from masthead.perception.camera.horizon import find_horizon
from masthead.perception.camera.view import View

__all__ = ["Band", "View", "find_horizon", "horizon_bands", "image_boxes", "image_contours", "in_any_band"]
