"""Settings of the whole process, without which frames are slower."""

import ctypes
import gc
import platform
import sys

import cv2
from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8


def tune_process() -> None:
    """Call it once NumPy and SciPy are imported."""
    # After one small matrix OpenBLAS's threads spin for so long that the network takes twice the time.
    threadpool_limits(1, "blas")
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.001)  # Otherwise a scene can wait 5 ms to be sent, while the next frame holds the GIL
    gc.set_threshold(20_000)  # a frame makes thousands of objects and hardly a cycle
    keep_heap()


def keep_heap(largest_mb: int | None = 16) -> None:
    """By default glibc hands each frame's arrays back to the kernel, and the next frame faults them in again.

    Arrays over `largest_mb` are still handed back. With None, nothing is.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(*((_M_MMAP_THRESHOLD, largest_mb * 2**20) if largest_mb else (_M_MMAP_MAX, 0)))
        libc.mallopt(_M_ARENA_MAX, 1)  # Stages move between threads. Otherwise each would keep a heap of its own.
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * largest_mb * 2**20 if largest_mb else -1)
