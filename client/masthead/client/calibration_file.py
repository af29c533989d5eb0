"""Reads a camera's lens from the calibration files that ROS, Kalibr and OpenCV write."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from masthead.client.yaml_file import read_text, read_yaml
from masthead.geometry import Lens
from masthead.messages import InputError
from masthead.messages.errors import suggest

_MODELS: dict[str, Literal["pinhole", "fisheye"]] = {
    **dict.fromkeys(("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none", ""), "pinhole"),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), "fisheye"),
}
# As ROS, OpenCV's samples and a printed CameraInfo spell them, in lower case and with no underscores.
_SPELLINGS = {
    "camera_matrix": ("cameramatrix", "k"),
    "distortion_coefficients": ("distortioncoefficients", "distcoeffs", "distcoeff", "d"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
}


def lens_from_matrix(width_px: int, height_px: int, k: Sequence[float], model: str, d: Sequence[float]) -> Lens:
    """Build a lens from a row-major camera matrix and a ROS or Kalibr distortion model. Raises ValueError."""
    if model.lower() not in _MODELS:
        raise ValueError(f"unknown lens model {model!r}; {suggest(model, filter(None, _MODELS))}")
    if len(k) != 9:
        raise ValueError(f"a camera matrix has 9 numbers, not {len(k)}")
    if not all(math.isfinite(float(number)) for number in [*k, *d]):
        raise ValueError("its numbers must be finite")
    if float(k[6]) or float(k[7]):
        raise ValueError("the camera matrix is transposed: its last row must be 0, 0, 1")
    fx, skew, cx, _, fy, cy = map(float, k[:6])
    kind = _MODELS[model.lower()]
    distortion = tuple(map(float, d[:4] if kind == "fisheye" and not any(d[4:]) else d))
    return Lens(int(width_px), int(height_px), fx, fy, cx, cy, kind, distortion, skew)


def load_lens(path: Path, camera: str = "") -> Lens:
    """Read a lens from a file. `camera` selects one camera of a Kalibr chain, such as "cam1". Raises InputError."""
    try:
        text = read_text(path)
        if re.search(r"^\[image\]", text, re.MULTILINE):
            return _from_ini(text)
        if path.suffix.lower() == ".xml":
            content = {node.tag: _from_xml(node) for node in ElementTree.fromstring(text)}
        else:
            content = dict(json.loads(text)) if path.suffix.lower() == ".json" else read_yaml(path)
        keys = {str(key).lower().replace("_", ""): value for key, value in content.items()}
        return _from_matrix(keys) if keys.keys() & _SPELLINGS["camera_matrix"] else _from_kalibr(content, camera)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(str(path), f"it has no {error.args[0]}") from None
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError, ElementTree.ParseError) as error:
        raise InputError(str(path), str(error)) from None


def _from_ini(text: str) -> Lens:
    def numbers(title: str) -> list[float]:
        found = re.search(rf"^{title}\s*$((?:\s*[-+\d.][-+\d.eE]*)+)", text, re.MULTILINE)
        if found is None:
            raise KeyError(title)
        return [float(number) for number in found[1].split()]

    size_px = int(numbers("width")[0]), int(numbers("height")[0])
    return lens_from_matrix(*size_px, numbers("camera matrix"), "plumb_bob", numbers("distortion"))


def _from_xml(node: ElementTree.Element) -> Any:
    """Parse an OpenCV XML node: a matrix or a plain value."""
    if (data := node.findtext("data")) is not None:
        return data.split()
    text = (node.text or "").strip().strip('"')
    return int(text) if text.isdecimal() else text


def _from_matrix(keys: dict[str, Any]) -> Lens:
    def numbers(name: str) -> list[float]:
        value = next((keys[key] for key in _SPELLINGS[name] if key in keys), None)
        if value is None:
            raise KeyError(name)
        value = value["data"] if isinstance(value, dict) else value
        rows = value if isinstance(value, list) else [value]
        try:
            return [float(number) for row in rows[:16] for number in (row[:16] if isinstance(row, list) else [row])]
        except (ValueError, TypeError):
            raise ValueError(f"{name} must hold numbers only") from None

    k, d, width_px, height_px = map(numbers, _SPELLINGS)
    model = str(keys.get("distortionmodel", "fisheye" if keys.get("fisheyemodel") else "plumb_bob"))
    return lens_from_matrix(int(width_px[0]), int(height_px[0]), k, model, d)


def _from_kalibr(content: dict[str, Any], camera: str) -> Lens:
    cameras = [str(name) for name, keys in content.items() if isinstance(keys, dict) and "intrinsics" in keys]
    if not cameras:
        raise ValueError("this is no ROS, Kalibr or OpenCV calibration: it has no camera_matrix or intrinsics")
    if camera not in cameras and (camera or len(cameras) > 1):
        raise ValueError(f"it holds {', '.join(cameras)}; choose one by adding '#{cameras[0]}' to the file's name")
    keys = content[camera or cameras[0]]
    if keys.get("camera_model", "pinhole") != "pinhole":
        raise ValueError(f"unknown lens model {keys['camera_model']!r}; calibrate with pinhole-radtan or pinhole-equi")
    fx, fy, cx, cy = keys["intrinsics"]
    width_px, height_px = keys["resolution"]
    k = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    return lens_from_matrix(width_px, height_px, k, str(keys["distortion_model"]), keys.get("distortion_coeffs", []))
