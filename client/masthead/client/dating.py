"""How old a live frame is, by this machine's clock."""

import time

from masthead.messages import limits

_SET_S = 1.0


class Dating:
    """Stamps that have once been near this machine's clock are on it, however far behind they then fall."""

    def __init__(self) -> None:
        self._boot_s: float | None = None  # by the wall clock, when that was last so
        self._last_ns = 0

    def age_s(self, stamp_ns: int) -> float:
        """0 if it cannot be told."""
        age_s, boot_s = (time.time_ns() - stamp_ns) * 1e-9, time.time() - time.monotonic()
        if abs(age_s) <= limits.MAX_FRAME_GAP_S:
            self._boot_s = boot_s
        elif self._boot_s is not None and (stamp_ns < self._last_ns or abs(boot_s - self._boot_s) > _SET_S):
            self._boot_s = None  # one of the two clocks has been set
        self._last_ns = stamp_ns
        return 0.0 if self._boot_s is None else max(age_s, 0.0)
