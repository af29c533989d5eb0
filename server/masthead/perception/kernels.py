"""How kernels are compiled, and the few helpers that they share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Flags, Ints

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Not the whole of fastmath: it assumes that there is no NaN, and missing returns are NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "arcp", "nsz", "afn"}}

f32 = np.float32
u32: Any = np.uint32  # an unsigned index is not checked for wrapping round from the end


def kernel(function: _Function) -> _Function:
    """Serial, because Numba's parallel kernels abort the process when two threads call them."""
    return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))


def bare(function: _Function) -> _Function:
    """A kernel that allocates nothing, so it need not count references, which can cost more than the work."""
    return cast(_Function, numba.njit(cache=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """For helpers of inner loops: a real call would count references to every array passed."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def frozen(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A read-only view, as off the wire. A writable array is another type to Numba, and compiles again."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@inlined
def lesser(a: Any, b: Any) -> Any:
    """`min` in one instruction, for numbers that are not NaN."""
    return a if a < b else b


@inlined
def greater(a: Any, b: Any) -> Any:
    return a if a > b else b


@inlined
def at_least_0(index: Any) -> Any:
    """For an int32 that is read through and then judged. The compiler would turn `max` back into a branch."""
    return index & ~(index >> 31)


@kernel
def chosen(flags: Flags) -> Ints:
    """`flatnonzero`, without a branch."""
    indices, count = np.empty(len(flags) + 1, np.int32), 0
    for index in range(len(flags)):
        indices[u32(count)] = index
        count += flags[index]
    return indices[:count]


@kernel
def take(values: Ints, indices: Ints) -> Ints:
    """NumPy's would first widen the indices, and then check each."""
    taken = np.empty(len(indices), np.int32)
    for k in range(len(indices)):
        taken[k] = values[u32(indices[k])]
    return taken


@inlined
def fast_atan2(y: Any, x: Any) -> Any:
    """atan2 of float32 within 0.001 degrees, without branches, so that loops over it vectorize."""
    ratio = lesser(abs(x), abs(y)) / greater(greater(abs(x), abs(y)), f32(1e-30))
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
    """The lower root wins, so a parent never comes after its child."""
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
