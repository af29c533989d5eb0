"""Saves and loads the association networks' weights."""

from dataclasses import asdict, fields
from functools import cache
from pathlib import Path

import numpy as np

from masthead.engines.array_file import read_arrays
from masthead.engines.ran import FEATURES, HIDDEN, HISTORY, Ran, Rans
from masthead.messages import InputError

BUNDLED_RANS = Path(__file__).with_name("ran.npz")
_FORMAT = 1
_MAX_BYTES = 2**20
_SHAPES = {
    "from_input": (FEATURES + 1, 3 * HIDDEN),
    "from_hidden": (HIDDEN + 1, 3 * HIDDEN),
    "to_output": (HIDDEN + 1, HISTORY + 3),
    "stranger_variance": (),
}


def save_rans(rans: Rans, path: Path) -> None:
    arrays = {f"{name}.{part}": array for name, ran in asdict(rans).items() for part, array in ran.items()}
    np.savez(path, allow_pickle=False, format=_FORMAT, **arrays)


@cache
def load_rans(path: Path = BUNDLED_RANS) -> Rans:
    """Reads and validates a weights file. Raises InputError."""
    try:
        arrays = read_arrays(path, _MAX_BYTES)
        if arrays["format"] != _FORMAT:
            raise ValueError(f"it is of format {arrays['format']}, and this Masthead reads format {_FORMAT}")
        parts = [{part: arrays[f"{ran.name}.{part}"].astype(np.float64) for part in _SHAPES} for ran in fields(Rans)]
        if not all(
            array.shape == _SHAPES[name] and np.isfinite(array).all() for p in parts for name, array in p.items()
        ):
            raise ValueError("an array is of the wrong shape, or not finite")
    except (OSError, KeyError, ValueError) as error:
        raise InputError(str(path), f"these are not weights from `masthead train --preset ran`: {error}") from None
    return Rans(*(Ran(**weights) for weights in parts))
