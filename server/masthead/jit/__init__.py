"""The decorators that compile Numba kernels, and their cache."""

from masthead.jit.decorators import compile_progress, inlined, kernel, kernel_no_alloc, kernel_with

__all__ = ["compile_progress", "inlined", "kernel", "kernel_no_alloc", "kernel_with"]
