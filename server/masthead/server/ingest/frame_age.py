"""Works out how old a live frame's data is when it arrives. No two clocks need to agree."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from masthead.messages import Frame, limits
from masthead.messages.clock import MAX_DRIFT

_OLDEST_S = 1e6  # caps a feeder's absurd figure


@dataclass(frozen=True)
class Arrival:
    """The clock readings that come with a live frame."""

    received_s: float
    """On the daemon's steady clock."""
    feeder_age_s: float = 0.0
    """`Frame.age_s`: the feeder's wall clock less the frame's stamp. 0 if unknown."""
    posted_s: float | None = None
    """`FeedRequest.daemon_clock_s`: the earliest that the feeder can have been handed the frame, on that clock."""
    received_wall_ns: int | None = None
    """Given if the feeder is on this machine, and so has the same wall clock."""


class _Baseline(NamedTuple):
    least_delay_s: float
    """Arrival less stamp, for the sample that came quickest. It includes the unknown offset between the clocks."""
    stamp_ns: int
    received_s: float


class FrameAgeMeter:
    """Measures the delay from a frame's time until its arrival: in the driver, and then in queues and on the link."""

    def __init__(self) -> None:
        # Each sensor has its own baseline, so that one whose clock runs ahead does not make the others seem late.
        self._baselines: dict[str, _Baseline] = {}
        self._backlog_s = 0.0
        self._least_transit_s = self._received_s = math.inf

    def since_last_s(self, arrival: Arrival) -> float:
        return max(arrival.received_s - self._received_s, 0.0)

    def delay_s(self, frame: Frame, sent_ns: int, leader: str, arrival: Arrival) -> float:
        """`frame` has been admitted, and was sent with the stamp `sent_ns`. Its time is by the clock of `leader`."""
        transit_s = _transit_s(sent_ns, arrival)
        self._least_transit_s, self._received_s = min(self._least_transit_s, transit_s), arrival.received_s
        stamps_ns = {sample.sensor: sample.stamp_ns for sample in frame.samples()} | {"": frame.stamp_ns}
        backlogs_s = self._backlogs_s(stamps_ns, arrival.received_s)
        self._backlog_s = backlogs_s.get(leader, backlogs_s[""])
        # The backlog is measured from the quickest frame, so it lacks that frame's own time on the link.
        by_backlog_s = self._backlog_s + self._least_transit_s
        return max(_driver_delay_s(frame.stamp_ns, sent_ns, arrival) + transit_s, by_backlog_s)

    def _backlogs_s(self, stamps_ns: Mapping[str, int], received_s: float) -> dict[str, float]:
        """For each clock, how much longer this stamp took to arrive than its quickest did."""
        backlogs_s = {}
        for name, stamp_ns in stamps_ns.items():
            delay_s, last = received_s - stamp_ns * 1e-9, self._baselines.pop(name, None)
            if last and stamp_ns < last.stamp_ns:  # This stamp or the last was wrong. The next begins a new baseline.
                backlogs_s[name] = self._backlog_s
                continue
            if last is None:  # A new clock takes over the feed's backlog.
                least_s = delay_s - self._backlog_s
            else:
                least_s = min(last.least_delay_s + MAX_DRIFT * (received_s - last.received_s), delay_s)
            self._baselines[name], backlogs_s[name] = _Baseline(least_s, stamp_ns, received_s), delay_s - least_s
        return backlogs_s


def _driver_delay_s(time_ns: int, sent_ns: int, arrival: Arrival) -> float:
    """From the frame's time until the feeder was handed it, or 0 if the feeder cannot tell."""
    if not arrival.feeder_age_s or math.isnan(arrival.feeder_age_s):
        return 0.0
    # The feeder's figure is relative to the original stamp. A time far before that is on another clock, not late.
    shift_s = (sent_ns - time_ns) * 1e-9
    delay_s = arrival.feeder_age_s + (shift_s if shift_s <= limits.MAX_FRAME_GAP_S else 0.0)
    return min(max(delay_s, 0.0), _OLDEST_S)


def _transit_s(sent_ns: int, arrival: Arrival) -> float:
    """The time in the feeder's queue and on the link, or 0 if it cannot be told."""
    if arrival.posted_s is not None and not math.isnan(arrival.posted_s):
        return min(max(arrival.received_s - arrival.posted_s, 0.0), _OLDEST_S)
    if arrival.feeder_age_s > 0 and arrival.received_wall_ns is not None:
        transit_s = (arrival.received_wall_ns - sent_ns) * 1e-9 - arrival.feeder_age_s
        return transit_s if 0 < transit_s <= limits.MAX_FRAME_GAP_S else 0.0
    return 0.0
