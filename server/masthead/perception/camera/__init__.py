"""From a camera's image to the horizon and, with a model, to classified objects, water and depth."""

from masthead.perception.camera.band import Band, horizon_bands, in_any_band
from masthead.perception.camera.decoding import decode_image, image_size_px
from masthead.perception.camera.horizon import find_horizon
from masthead.perception.camera.stage import CameraOutput, CameraStage
from masthead.perception.camera.view import Pitch, View

__all__ = [
    "Band", "CameraOutput", "CameraStage", "Pitch", "View", "decode_image", "find_horizon", "horizon_bands",
    "image_size_px", "in_any_band",
]  # fmt: skip
