"""Turns a camera's sample into RGB pixels, at about the size that the model needs."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from masthead.geometry import Bytes
from masthead.messages import CameraImage, InputError, limits

_WORKING_WIDTH_PX = 768  # An image is halved for as long as it stays this wide, which is the bundled model's width.

# Markers and block sizes of the JPEG standard, ITU-T T.81.
_START_OF_IMAGE, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_RESTART_INTERVAL = b"\xff\xdd"
_MARKER = re.compile(b"\xff[^\x00\xd0-\xd7\xff]")  # any but a restart marker
_END_OF_SEGMENT = re.compile(b"(?=\xff[\xd0-\xd7\xd9])")  # before a restart marker, or the end of the image
_BLOCK_PX = {"422": (16, 8), "420": (16, 16), "440": (8, 16), "411": (32, 8), "441": (8, 32)}
_FILLER = bytes(range(1, 65))


def image_size_px(image: CameraImage) -> tuple[int, int]:
    """The width and height, without decoding any pixels. Raises InputError."""
    if not isinstance(image.data, bytes):
        return image.data.shape[1], image.data.shape[0]
    with _file_errors(image.data):
        if image.data.startswith(_START_OF_IMAGE):
            return _jpeg_header(image.data)[:2]
        with Image.open(io.BytesIO(image.data), formats=["PNG"]) as file:
            if file.mode.startswith("I"):
                raise InputError("data", "a 16-bit image is not a picture from a camera; send 8 bits")
            return file.size


def decode_image(image: CameraImage) -> CameraImage | InputError:
    """The image as RGB pixels, or the reason why it is corrupt. That is the camera's fault, not this stage's."""
    try:
        size_px = image_size_px(image)
        rgb = _shrink(_decompress(image.data) if isinstance(image.data, bytes) else image.data)
    except InputError as error:
        return error
    if not isinstance(image.data, bytes) and (image.bgr or rgb.ndim == 2):
        rgb = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB if rgb.ndim == 2 else cv2.COLOR_BGR2RGB))
    return CameraImage(image.sensor, image.stamp_ns, rgb, original_size_px=size_px)


@contextmanager
def _file_errors(data: bytes) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError("data", f"these {len(data)} bytes are not a JPEG or PNG file") from None
    except Image.DecompressionBombError:
        raise InputError("data", f"the image is over the limit of {limits.MAX_IMAGE_PIXELS} pixels") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError("data", f"the image file is corrupt: {error}") from None


def _decompress(data: bytes) -> Bytes:
    with _file_errors(data):
        if data.startswith(_START_OF_IMAGE):
            return _decode_jpeg(data)
        with Image.open(io.BytesIO(data), formats=["PNG"]) as file:
            return np.asarray(file if file.mode == "RGB" else file.convert("RGB"))


def _jpeg_header(data: bytes) -> tuple[int, int, str]:
    """The width, the height and the chroma subsampling."""
    try:
        height_px, width_px, _, subsampling = simplejpeg.decode_jpeg_header(data, strict=False)
    except KeyError:
        raise ValueError("its header is cut short, or names an unknown sampling") from None
    return width_px, height_px, subsampling


def _decode_jpeg(data: bytes) -> Bytes:
    """Decodes at a fraction of the size, which is quicker.

    A lenient decoder paints lost data grey, and grey looks like water. But many webcams pad their files, which a
    strict decoder refuses. So a file that fails the strict decoder is taken only if none of its data is missing.
    """
    width_px, height_px, _ = _jpeg_header(data)
    factor = next(factor for factor in (8, 4, 2, 1) if factor == 1 or width_px // factor >= _WORKING_WIDTH_PX)
    least_px = {"min_width": math.ceil(width_px / factor), "min_height": math.ceil(height_px / factor)}
    try:
        rgb: Bytes = simplejpeg.decode_jpeg(data, **least_px)
    except ValueError:
        if (scan := _only_scan(data)) is None:
            raise
        # The decoder reads filler only after a segment that is too short, and the picture then changes.
        filled = data[: scan.start] + _END_OF_SEGMENT.sub(lambda _: _FILLER, data[scan])
        rgb = simplejpeg.decode_jpeg(data, **least_px, strict=False)
        if not np.array_equal(rgb, simplejpeg.decode_jpeg(filled, **least_px, strict=False)):
            raise
    return rgb


def _only_scan(data: bytes) -> slice | None:
    """The compressed pixels and the end marker, if they are one scan with all the segments that the header promises."""
    at, marker, blocks_a_segment = len(_START_OF_IMAGE), b"", 0
    while marker != _START_OF_SCAN:  # Each header is skipped by its length, since it may hold a thumbnail's markers.
        if (found := _MARKER.search(data, at)) is None:
            return None
        marker, at = found[0], found.end()
        if marker == _RESTART_INTERVAL:
            blocks_a_segment = int.from_bytes(data[at + 2 : at + 4], "big")
        at += int.from_bytes(data[at : at + 2], "big")
    if (end := _MARKER.search(data, at)) is None or end[0] != _END_OF_IMAGE:
        return None
    width_px, height_px, subsampling = _jpeg_header(data)
    across_px, down_px = _BLOCK_PX.get(subsampling, (8, 8))
    block_count = math.ceil(width_px / across_px) * math.ceil(height_px / down_px)
    promised = math.ceil(block_count / blocks_a_segment) if blocks_a_segment else 1
    return slice(at, end.end()) if len(_END_OF_SEGMENT.findall(data, at, end.end())) == promised else None


def _shrink(pixels: Bytes) -> Bytes:
    while pixels.shape[1] >= 2 * _WORKING_WIDTH_PX and pixels.shape[0] >= 2:
        size_px = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, size_px, interpolation=cv2.INTER_AREA))
    return pixels
