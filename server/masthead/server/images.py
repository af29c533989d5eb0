"""Turns a camera's sample into the RGB pixels that perception takes."""

import io
import math
import re
from collections.abc import Callable

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from masthead.geometry import Bytes
from masthead.messages import CameraImage, InputError, Sensor, limits

_WORKING_WIDTH_PX = 768  # an image is halved for as long as it stays this wide, which is the bundled model's width
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_LOST_DATA = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)
_Check = Callable[[tuple[int, int]], None]


def decode_image(image: CameraImage, sensor: Sensor, count: Callable[[int], object] = int) -> CameraImage:
    """`count` is told of the pixels before they are decoded. Raises InputError."""

    def check(size_px: tuple[int, int]) -> None:
        _check_size(size_px, sensor)
        count(size_px[0] * size_px[1])

    if isinstance(image.data, bytes):
        rgb, size_px = _decompress(image.data, check)
    else:
        size_px = image.data.shape[1], image.data.shape[0]
        check(size_px)
        rgb = _shrink(image.data)
        if image.bgr or rgb.ndim == 2:
            rgb = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB if rgb.ndim == 2 else cv2.COLOR_BGR2RGB))
    return CameraImage(image.sensor, image.stamp_ns, rgb, original_size_px=size_px)


def _decompress(data: bytes, check: _Check) -> tuple[Bytes, tuple[int, int]]:
    try:
        pixels, size_px = (_decode_jpeg if data.startswith(_JPEG_START) else _decode_png)(data, check)
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError("data", f"these {len(data)} bytes are not a JPEG or PNG file") from None
    except Image.DecompressionBombError:
        raise InputError("data", f"the image is over the limit of {limits.MAX_IMAGE_PIXELS} pixels") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError("data", f"the image file is corrupt: {error}") from None
    return _shrink(pixels), size_px


def _decode_jpeg(data: bytes, check: _Check) -> tuple[Bytes, tuple[int, int]]:
    """At a fraction of its size, which is quicker. Other decoders paint lost data grey, and grey looks like water."""
    try:
        height_px, width_px, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except KeyError:
        raise ValueError("its header is cut short, or names an unknown sampling") from None
    check((width_px, height_px))
    factor = next(factor for factor in (8, 4, 2, 1) if factor == 1 or width_px // factor >= _WORKING_WIDTH_PX)
    least_px = {"min_width": math.ceil(width_px / factor), "min_height": math.ceil(height_px / factor)}
    try:
        return simplejpeg.decode_jpeg(data, **least_px), (width_px, height_px)
    except ValueError as error:
        # Many webcams pad their files, or bend a header, and lose nothing by it.
        if _LOST_DATA.search(str(error)) or data.rfind(_JPEG_END) < data.rfind(_JPEG_SCAN):
            raise
        return simplejpeg.decode_jpeg(data, **least_px, strict=False), (width_px, height_px)


def _decode_png(data: bytes, check: _Check) -> tuple[Bytes, tuple[int, int]]:
    with Image.open(io.BytesIO(data), formats=["PNG"]) as file:
        check(file.size)
        if file.mode.startswith("I"):
            raise InputError("data", "a 16-bit image is not a picture from a camera; send 8 bits")
        return np.asarray(file if file.mode == "RGB" else file.convert("RGB")), file.size


def _check_size(size_px: tuple[int, int], sensor: Sensor) -> None:
    width_px, height_px = size_px
    if width_px * height_px > limits.MAX_IMAGE_PIXELS or max(size_px) > limits.MAX_IMAGE_SIDE_PX:
        limit = f"{limits.MAX_IMAGE_PIXELS} pixels and {limits.MAX_IMAGE_SIDE_PX} a side"
        raise InputError("data", f"a {width_px}x{height_px} image is over the limit of {limit}")
    try:
        sensor.lens_for(width_px, height_px)
    except ValueError as error:
        raise InputError("data", str(error)) from None


def _shrink(pixels: Bytes) -> Bytes:
    while pixels.shape[1] >= 2 * _WORKING_WIDTH_PX and pixels.shape[0] >= 2:
        size_px = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, size_px, interpolation=cv2.INTER_AREA))
    return pixels
