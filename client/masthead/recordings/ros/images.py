"""Camera messages."""

from typing import Any

import cv2

from masthead.client.calibration_file import lens_from_matrix
from masthead.geometry import Lens
from masthead.messages import CameraImage, InputError
from masthead.recordings.ros.fields import rows

_TO_RGB = {
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8uc4": (4, cv2.COLOR_BGRA2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}
_CHANNELS_UNCONVERTED = {"rgb8": 3, "bgr8": 3, "8uc3": 3, "mono8": 1, "8uc1": 1}
_OFF_CENTRE = 0.38  # The next smaller video size has its centre at 0.375 or less.
_DEPTH_OR_VIDEO_FORMATS = ("16", "32f", "depth", "h26", "hevc", "av1", "vp9")


def is_picture(message: Any) -> bool:
    """Whether an Image or CompressedImage is an 8-bit still image, rather than a depth map or a video packet."""
    if hasattr(message, "format"):
        return not any(mark in message.format.lower() for mark in _DEPTH_OR_VIDEO_FORMATS)
    return message.encoding.lower() in _TO_RGB or message.encoding.lower() in _CHANNELS_UNCONVERTED


def image_from_message(message: Any, sensor: str, stamp_ns: int) -> CameraImage:
    """Convert an Image or CompressedImage. Raises InputError."""
    compressed = hasattr(message, "format")
    encoding = message.format if compressed else message.encoding.lower()
    if not is_picture(message):
        raise InputError("encoding", f"{encoding[:64]!r} is not an 8-bit still picture")
    if compressed:
        return CameraImage(sensor, stamp_ns, bytes(message.data))
    channels, conversion = _TO_RGB.get(encoding) or (_CHANNELS_UNCONVERTED[encoding], None)
    pixels: Any = rows(message, message.width * channels, message.step)
    pixels = pixels.reshape(message.height, message.width, channels) if channels > 1 else pixels
    if conversion is not None:
        try:
            pixels = cv2.cvtColor(pixels, conversion)
        except cv2.error:
            raise InputError("data", f"a {encoding} image cannot be {message.width}x{message.height}") from None
    return CameraImage(sensor, stamp_ns, pixels, bgr=encoding in ("bgr8", "8uc3"))


def lens_from_camera_info(message: Any, *, rectified: bool = False) -> Lens:
    """The lens of the camera's raw images, or of its `image_rect` ones. Raises InputError."""
    k, d, p = (list(getattr(message, key if hasattr(message, "k") else key.upper())) for key in "kdp")
    model, width_px, height_px = message.distortion_model, message.width, message.height
    if rectified:
        k, d, model = [*p[0:3], *p[4:7], *p[8:11]], [], "none"
    if not any(k):
        raise InputError("CameraInfo", "its matrix is all zeros, so the camera was never calibrated")
    roi = getattr(message, "roi", None)
    if roi is not None and roi.width and roi.height and (roi.width, roi.height) != (width_px, height_px):
        width_px, height_px, k[2], k[5] = roi.width, roi.height, k[2] - roi.x_offset, k[5] - roi.y_offset
    elif 0 < k[2] < _OFF_CENTRE * width_px and 0 < k[5] < _OFF_CENTRE * height_px:
        centre = f"its centre is at ({k[2]:.0f}, {k[5]:.0f}) on an image of {width_px} x {height_px}"
        raise InputError("CameraInfo", f"{centre}, so its matrix is for a smaller image")
    try:
        return lens_from_matrix(width_px, height_px, k, model, d)
    except ValueError as error:
        raise InputError("CameraInfo", str(error)) from None
