"""Decorators for kernels. All are serial, because Numba's parallel kernels abort when two threads call them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from masthead.jit.cache import cache_folder, count_kernels, source_key

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Full fastmath assumes that there is no NaN, and missing returns are NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz", "afn"}}
_kernels: list[Any] = []


def kernel_with(**options: Any) -> Callable[[_Function], _Function]:
    """A decorator for a cached kernel that releases the GIL, with the given options of `numba.njit`."""

    def decorate(function: _Function) -> _Function:
        folder, users_folder = cache_folder(function), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder or "")  # Numba reads this once, when it decorates the function.
        try:
            compiled = numba.njit(cache=folder is not None, nogil=True, no_cfunc_wrapper=True, **options)(function)
        finally:
            numba.config.CACHE_DIR = users_folder
        _kernels.append(compiled)
        return cast(_Function, compiled)

    return decorate


def kernel(function: _Function) -> _Function:
    """Compiles a kernel with the usual options."""
    return kernel_with(**_OPTIONS)(function)


def kernel_no_alloc(function: _Function) -> _Function:
    """Compiles a kernel that allocates nothing, without reference counting, which can cost more than the work.

    `_nrt` is a private option of Numba, so pyproject.toml limits Numba's version.
    """
    return kernel_with(_nrt=False, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compiles a helper into its callers. A real call would count references to every array passed."""
    source_key(function)
    return cast(_Function, numba.njit(inline="always", nogil=True, **_OPTIONS)(function))


def subroutine(function: _Function) -> _Function:
    """Compiles a helper that allocates nothing, for LLVM to inline. Only a kernel may call it, never Python.

    A large helper compiles much faster this way than with `inlined`.
    """
    source_key(function)
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options, **_OPTIONS)(function))


def all_kernels() -> list[Any]:
    """The kernels that have been imported."""
    return _kernels


def compile_progress() -> tuple[int, int] | None:
    """How many of the imported kernels are ready, and how many there are. None if none had to be compiled."""
    if not any(compiled.stats.cache_misses for compiled in _kernels):
        return None
    if folders := {compiled.stats.cache_path for compiled in _kernels} - {None}:  # Children may be compiling.
        return sum(map(count_kernels, folders)), len(_kernels)
    return sum(bool(compiled.signatures) for compiled in _kernels), len(_kernels)
