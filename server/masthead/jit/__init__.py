"""The decorators that compile Numba kernels, and their cache."""

from masthead.jit.cache import close_cache, save_kernels
from masthead.jit.decorators import compile_progress, inlined, kernel, kernel_no_alloc, kernel_with, subroutine

__all__ = [
    "close_cache",
    "compile_progress",
    "inlined",
    "kernel",
    "kernel_no_alloc",
    "kernel_with",
    "save_kernels",
    "subroutine",
]
