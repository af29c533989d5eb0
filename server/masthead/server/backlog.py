"""How far a live feed has fallen behind, without a common clock."""

import math
from collections.abc import Mapping

_CLOCK_DRIFT = 1e-3  # twenty times a cheap crystal's


class Backlog:
    """Each clock has a baseline of its own, so that one which runs ahead does not make the others seem late."""

    def __init__(self) -> None:
        self._quickest: dict[str, tuple[float, int, float]] = {}  # the least delay, and the last stamp and arrival

    def seconds(self, stamps_ns: Mapping[str, int], received_s: float) -> dict[str, float]:
        """For each, how much longer this stamp took to arrive than its quickest has."""
        backlogs_s = {}
        for name, stamp_ns in stamps_ns.items():
            least_s, last_ns, last_s = self._quickest.get(name, (math.inf, stamp_ns, received_s))
            delay_s = received_s - stamp_ns * 1e-9
            stepped_back = stamp_ns < last_ns
            least_s = delay_s if stepped_back else min(least_s + _CLOCK_DRIFT * (received_s - last_s), delay_s)
            self._quickest[name], backlogs_s[name] = (least_s, stamp_ns, received_s), delay_s - least_s
        return backlogs_s
