"""Finds which of many values is the least or the greatest, with no branch for the processor to mispredict.

A key holds a value above its index. So the least of several keys names the extreme value, and the first of equal ones.
"""

from typing import Any

import numpy as np

from masthead.jit import subroutine
from masthead.perception.kernels import f32, u32

NO_KEY = 2**63 - 1
"""It is greater than every key."""


@subroutine
def extreme_keys(value: Any, index: int) -> tuple[Any, Any]:
    """The keys by which to find the least and the greatest value. Values are compared as float32."""
    bits = np.int64(f32(value).view(np.int32))
    key = (bits ^ (bits >> 31 & 0x7FFF_FFFF)) << 32 | index  # The bits of a negative float run backwards.
    return key, key ^ -(2**32)


@subroutine
def index_of(key: Any) -> Any:
    return u32(key)
