"""Reads the vertices of a PLY file, in text or in binary of either byte order."""

import io
import re

import numpy as np

from masthead.messages import limits
from masthead.recordings.clouds import Cloud

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_HEADER_BYTES = 65536


def read_ply(data: bytes) -> Cloud:
    """Parse a PLY file's vertices. Raises ValueError."""
    end = re.search(rb"^end_header[ \t\r]*\n", data[:_HEADER_BYTES], re.MULTILINE)
    if end is None:
        raise ValueError("its header has no end_header line")
    form, elements = _header(data[: end.start()].decode("utf-8-sig", errors="replace"))
    if "vertex" not in elements:
        raise ValueError("it has no vertex element")
    earlier = [elements[name] for name in list(elements)[: list(elements).index("vertex")]]
    count, properties = elements["vertex"]
    if not 0 <= count <= limits.MAX_LIDAR_POINTS:
        raise ValueError(f"{count} points is over the limit of {limits.MAX_LIDAR_POINTS}")
    dtype, body = _dtype(properties, form), data[end.end() :]
    if form != "ascii":
        body = body[sum(rows * _dtype(columns, form).itemsize for rows, columns in earlier if rows) :]
        cloud = np.frombuffer(body, dtype, min(count, len(body) // dtype.itemsize))
    elif count and body.strip():
        skipped = sum(rows for rows, _ in earlier)
        cloud = np.loadtxt(io.BytesIO(body), dtype, skiprows=skipped, max_rows=count, ndmin=1)
    else:
        cloud = np.empty(0, dtype)
    if len(cloud) != count:
        raise ValueError(f"its header says {count} points and it holds {len(cloud)}")
    return cloud


def _header(text: str) -> tuple[str, dict[str, tuple[int, list[list[str]]]]]:
    """The format, and each element's count and properties."""
    form, properties = "", list[list[str]]()
    elements: dict[str, tuple[int, list[list[str]]]] = {}
    for key, *words in filter(None, map(str.split, text.splitlines())):
        if key == "format":
            form = words[0]
        elif key == "element":
            elements[words[0]] = int(words[1]), (properties := [])
        elif key == "property":
            properties.append(words)
    if form not in _ORDERS:
        raise ValueError(f"its format is none of {', '.join(_ORDERS)}")
    return form, elements


def _dtype(properties: list[list[str]], form: str) -> np.dtype[np.void]:
    if not properties or any(words[0] == "list" for words in properties):
        raise ValueError("its vertices, and the elements before them, must be rows of plain numbers")
    # CloudCompare puts scalar_ before each field's name.
    fields = [(name.removeprefix("scalar_"), np.dtype(_TYPES.get(kind, kind))) for kind, name in properties]
    if any(dtype.kind not in "iuf" for _, dtype in fields):
        raise ValueError("a property's type is not a number's")
    return np.dtype([(name, _ORDERS[form] + dtype.str[1:]) for name, dtype in fields])
