"""Small helpers that many kernels share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Ints
from masthead.jit import inlined, kernel

f32 = np.float32
u32: Any = np.uint32  # Numba does not check an unsigned index for a negative value, which is faster.


def read_only(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A read-only view, like an array that came in a message. Numba would compile again for a writable array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@inlined
def fast_min(a: Any, b: Any) -> Any:
    """`min` in one instruction, for numbers that are not NaN."""
    return a if a < b else b


@inlined
def fast_max(a: Any, b: Any) -> Any:
    return a if a > b else b


@inlined
def at_least_0(index: Any) -> Any:
    """`max(index, 0)` for an int32, by bit operations. The compiler would turn `max` into a branch."""
    return index & ~(index >> 31)


@kernel
def take(values: Ints, indices: Ints) -> Ints:
    """`values[indices]`, without NumPy's conversion and check of each index."""
    taken = np.empty(len(indices), np.int32)
    for k in range(len(indices)):
        taken[k] = values[u32(indices[k])]
    return taken


@inlined
def fast_atan2(y: Any, x: Any) -> Any:
    """atan2 of float32 within 0.001 degrees, without branches, so that loops over it vectorize."""
    ratio = fast_min(abs(x), abs(y)) / fast_max(fast_max(abs(x), abs(y)), f32(1e-30))
    s = ratio * ratio
    # Abramowitz and Stegun, 4.4.47
    angle = ratio * (
        f32(0.9998660) + s * (f32(-0.3302995) + s * (f32(0.1801410) + s * (f32(-0.0851330) + s * f32(0.0208351))))
    )
    angle = f32(math.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = f32(math.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@inlined
def find(parent: Ints, item: Any) -> Any:
    """The root of an item's set, halving the path on the way."""
    at = u32(item)
    while u32(parent[at]) != at:
        parent[at] = parent[u32(parent[at])]
        at = u32(parent[at])
    return at


@inlined
def unite(parent: Ints, a: Any, b: Any) -> None:
    """Joins two sets. The lower root becomes the parent, so a parent never comes after its child."""
    root_a, root_b = find(parent, a), find(parent, b)
    parent[max(root_a, root_b)] = min(root_a, root_b)


@kernel
def number_sets(parent: Ints) -> tuple[Ints, int]:
    """Labels from 0 for the sets that `unite` built, and how many there are."""
    labels = np.empty(len(parent), np.int32)
    count = 0
    for item in range(len(parent)):
        labels[item] = count
        labels[item] = labels[u32(parent[item])]
        count += parent[item] == item
    return labels, count
