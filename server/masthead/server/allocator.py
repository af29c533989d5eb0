"""Keeps freed memory in the process."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_heap(largest_mb: int | None = 16) -> None:
    """By default glibc hands each frame's arrays back to the kernel, and the next frame faults them in again.

    Arrays over `largest_mb` are still handed back. With None, nothing is.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(*((_M_MMAP_THRESHOLD, largest_mb * 2**20) if largest_mb else (_M_MMAP_MAX, 0)))
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * largest_mb * 2**20 if largest_mb else -1)
