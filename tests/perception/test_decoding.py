"""A JPEG with padding is taken, and one that has lost data is refused."""

import io

import numpy as np
import pytest
from PIL import Image

from masthead.messages import CameraImage, InputError
from masthead.perception.camera import decode_image

FORMS = {
    "4:2:0": {"subsampling": 2},
    "4:2:2 with restarts": {"subsampling": 1, "restart_marker_rows": 1},
    "4:4:4 with many restarts": {"subsampling": 0, "restart_marker_blocks": 3},
    "grey": {"mode": "L", "restart_marker_rows": 2},
}


def jpeg(mode="RGB", size=(210, 150), **options):
    """Its upper part is the flat mid-grey of fog, which is also what a decoder paints for lost data."""
    pixels = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    pixels[:40] = 128
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def decoded(data):
    return decode_image(CameraImage("bow", 0, data))


@pytest.mark.parametrize("size", [(210, 150), (1600, 90)])
@pytest.mark.parametrize("form", FORMS)
def test_padding_changes_no_pixel(form, size):
    data = jpeg(size=size, **FORMS[form])
    for padded in (data[:-2] + b"\1\2" * 40 + data[-2:], data[:-2] + bytes(500) + data[-2:] + bytes(99)):
        np.testing.assert_array_equal(decoded(padded).data, decoded(data).data)


def test_a_thumbnail_s_markers_are_not_taken_for_the_image_s():
    thumbnail, data = jpeg(size=(48, 48), restart_marker_rows=1), jpeg()
    header = b"\xff\xe1" + (len(thumbnail) + 8).to_bytes(2, "big") + b"Exif\0\0" + thumbnail
    padded = data[:2] + header + data[2:-2] + b"\1\2" * 40 + data[-2:]
    np.testing.assert_array_equal(decoded(padded).data, decoded(data).data)


@pytest.mark.parametrize("form", FORMS)
def test_lost_packets_are_refused(form):
    data, rng = jpeg(**FORMS[form]), np.random.default_rng(1)
    for _ in range(100):
        start = int(rng.integers(data.rfind(b"\xff\xda") + 20, len(data) - 1500))
        assert isinstance(decoded(data[:start] + data[start + 1400 :]), InputError)
        assert isinstance(
            decoded(data[:start] + data[start + 1400 :] + data), InputError
        )  # with a second image after it
        assert isinstance(decoded(data[:start] + data), InputError)  # running on into the next frame
        assert isinstance(decoded(data[:start]), InputError)
        assert isinstance(decoded(data[:start] + data[-2:]), InputError)
