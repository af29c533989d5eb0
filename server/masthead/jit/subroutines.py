"""A decorator for the helpers of kernels, which compiles faster than `inlined` or a kernel of their own."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from masthead.jit.cache import source_key
from masthead.jit.decorators import _OPTIONS

_Function = TypeVar("_Function", bound=Callable[..., Any])


def subroutine(function: _Function) -> _Function:
    """Compiles a helper that allocates nothing, for LLVM to inline. Only a kernel may call it, never Python."""
    source_key(function)
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options, **_OPTIONS)(function))
