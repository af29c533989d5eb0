"""Arrays of records, which let one kernel or one NumPy call work on all the tracks.

A plain class declares a record's fields by their first values. Python and kernels read `rows[k].field`, where `rows[k]`
is a view, and NumPy reads a whole column as `rows["field"]`. Pass a kernel the whole array, since it would compile
again for a column.
"""

from functools import cache
from operator import itemgetter, setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]


def new_rows(record: type, count: int) -> Rows:
    """`count` records, each with the first values that its class declares."""
    return _blank_row(record).repeat(count)


def appended(rows: Rows, more: Rows) -> Rows:
    """Joins two arrays as bytes. `np.concatenate` would copy them field by field, which is slow."""
    return np.concatenate([rows.view(np.uint8), more.view(np.uint8)]).view(rows.dtype)


@cache
def _blank_row(record: type) -> Rows:
    values = {name: np.asarray(value) for name, value in vars(record).items() if not name.startswith("_")}
    fields = [(name, value.dtype, value.shape) for name, value in values.items()]
    # `np.record` would give Python the same attributes, but takes ten times as long to read one.
    scalar = type(record.__name__, (np.void,), {name: _attribute(name) for name in values})
    return np.array([tuple(values.values())], np.dtype((scalar, np.dtype(fields, align=True))))


def _attribute(name: str) -> property:
    return property(itemgetter(name), lambda row, value: setitem(row, name, value))
