"""The clock by which the daemon and its clients measure a scene's age."""

import sys
import time

MAX_DRIFT = 1e-3
"""How far two clocks may drift apart in a second. It is twice the most by which NTP slews one."""


def steady_s() -> float:
    """Like `time.monotonic`, but it also counts the time for which a Linux machine was suspended."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()
