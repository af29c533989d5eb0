"""The two clock readings that a feeder sends with a live frame. The daemon works out the frame's age from them."""

import math
import time

from masthead.messages import limits
from masthead.messages.clock import MAX_DRIFT, steady_s

_CLOCK_STEP_S = 1.0


class FrameAgeEstimator:
    """Gives `Frame.age_s`. Stamps that were once near this machine's clock are on it, however late they then come."""

    def __init__(self) -> None:
        self._boot_s: float | None = None  # The wall clock less the steady one, while the stamps are on the wall clock.
        self._last_ns = 0

    def age_s(self, stamp_ns: int) -> float:
        """The wall clock less the stamp, or 0 if the stamps are on another clock."""
        age_s, boot_s = (time.time_ns() - stamp_ns) * 1e-9, time.time() - steady_s()
        known_boot_s = self._boot_s
        if abs(age_s) <= limits.MAX_FRAME_GAP_S:
            known_boot_s = boot_s
        elif known_boot_s is not None:
            stepped_back = (self._last_ns - stamp_ns) * 1e-9 > limits.MAX_SAMPLE_SKEW_S
            if stepped_back or abs(boot_s - known_boot_s) > _CLOCK_STEP_S:
                known_boot_s = None  # One of the two clocks has been set.
        self._boot_s, self._last_ns = known_boot_s, stamp_ns
        return 0.0 if known_boot_s is None else age_s


class DaemonClock:
    """Follows the daemon's steady clock from its replies. A reply takes time, so the estimate is never ahead."""

    def __init__(self) -> None:
        self._best = -math.inf, 0.0  # The reading that came quickest, and when it came on our steady clock.

    def note(self, daemon_s: float, received_s: float) -> None:
        if daemon_s >= self.earliest_s(received_s):
            self._best = daemon_s, received_s

    def earliest_s(self, own_s: float) -> float:
        """The least that the daemon's clock can have read when our steady clock read `own_s`."""
        daemon_s, received_s = self._best
        return daemon_s + (own_s - received_s) - MAX_DRIFT * abs(own_s - received_s)
