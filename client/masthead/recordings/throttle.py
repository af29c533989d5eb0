"""Plays frames at a multiple of real time."""

import time

from masthead.messages import Frame, InputError

_RATES = (0.001, 10_000.0)


class ReplayThrottle:
    """Delays frames so that they play at a multiple of real time.

    It only waits and never drops a frame, so a daemon that cannot keep up slows the replay.
    """

    def __init__(self, rate: float | None) -> None:
        """With no rate it never waits. Raises InputError."""
        if rate is not None and not _RATES[0] <= rate <= _RATES[1]:
            raise InputError("rate", f"expected {_RATES[0]:g} to {_RATES[1]:g} times real time, not {rate:g}")
        self._rate = rate
        self._last: tuple[int, float] | None = None  # the last frame's stamp, and when it was due

    def wait_for(self, frame: Frame) -> None:
        if self._rate is None:
            return
        due_s = now_s = time.monotonic()
        if self._last is not None and not (frame.fresh_start or frame.after_gap):  # A pause is skipped.
            due_s = max(now_s, self._last[1] + (frame.stamp_ns - self._last[0]) * 1e-9 / self._rate)
            time.sleep(due_s - now_s)
        self._last = frame.stamp_ns, due_s
