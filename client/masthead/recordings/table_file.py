"""Reads columns of numbers from a CSV file, as written by a logger or saved by a spreadsheet."""

import csv
from collections.abc import Collection
from pathlib import Path

import numpy as np

from masthead.geometry import Floats
from masthead.messages import InputError

_MAX_BYTES = 32 * 2**20
_MAX_TITLE_LINES = 20


def read_columns(path: Path, required: Collection[str], optional: Collection[str] = ()) -> dict[str, Floats]:
    """Return those of the named columns that the file has, keyed by lower-case name. Raises InputError."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(str(path), f"the file is over the limit of {_MAX_BYTES} bytes")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        first, separator, names = _find_header(path, lines, required)
        rows = list(csv.reader(lines[first + 1 :], delimiter=separator, skipinitialspace=True))
    except UnicodeDecodeError:
        raise InputError(str(path), "this is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(str(path), str(error)) from None

    columns: dict[str, list[float]] = {name: [] for name in (*required, *optional) if name in names}
    for number, row in enumerate(rows, start=first + 2):
        if not "".join(row).strip():
            continue
        if any(cell.strip() for cell in row[len(names) :]):
            raise InputError(f"{path}, line {number}", f"{len(row)} values under {len(names)} headings")
        for name, values in columns.items():
            cell = "".join(row[names.index(name) :][:1])
            try:
                values.append(float(cell if separator == "," else cell.replace(",", ".")))
            except ValueError:
                raise InputError(f"{path}, line {number}", f"{name} is {cell[:32]!r}, not a number") from None
    return {name: np.array(values) for name, values in columns.items()}


def _find_header(path: Path, lines: list[str], required: Collection[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip().lower().replace(" ", "_") for cell in cells]
            if set(required) <= set(names):
                return index, separator, names
    raise InputError(str(path), f"no line of headings has {', '.join(required)}")
