"""Reads NumPy .npz files that come from users, with a limit on their size."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_arrays(path: Path, max_bytes: int) -> dict[str, NDArray[Any]]:
    """Returns the file's arrays by name. Raises ValueError or OSError."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to over the limit of {max_bytes} bytes")
        with np.load(path) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, EOFError) as error:
        raise ValueError(str(error)) from None
