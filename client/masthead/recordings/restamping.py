"""Puts a bag's topics on one clock, by the times at which the recorder logged them."""

from collections.abc import Iterable, Mapping

from masthead.recordings.streams import Stream

SAME_CLOCK_NS = 1_000_000_000
YEAR_2000_NS = 946_684_800 * 10**9


class LogTimeRestamper:
    """Restamps a bag's topics onto one common clock, using the recorder's log times.

    The common clock is the recorder's, if any stream uses it. Otherwise it is the clock of the first stream that counts
    from 1970, or else that of the first stream.
    """

    def __init__(self, streams: Iterable[Stream], offsets_s: Mapping[str, float]) -> None:
        """`offsets_s` is what the rig will add to each topic's stamps."""
        self._streams = {stream.topic: stream for stream in streams}
        self._offsets_ns = {topic: round(offsets_s.get(topic, 0) * 1e9) for topic in self._streams}
        self.unstamped = [topic for topic, stream in self._streams.items() if stream.lag_ns is None]
        lags_ns, firsts_ns = {}, {}
        for topic, stream in self._streams.items():
            if stream.lag_ns is not None:
                lags_ns[topic] = stream.lag_ns - stream.sweep_ns - self._offsets_ns[topic]
                firsts_ns[topic] = stream.first_stamp_ns + self._offsets_ns[topic]
        common = min(lags_ns, key=lambda t: (abs(lags_ns[t]) > SAME_CLOCK_NS, firsts_ns[t] < YEAR_2000_NS), default="")
        # A topic whose first stamp is close to the others' is on their clock, and was only logged late.
        same_clock = [
            topic
            for topic in lags_ns
            if min(abs(lags_ns[topic] - lags_ns[common]), abs(firsts_ns[topic] - firsts_ns[common])) <= SAME_CLOCK_NS
        ]
        # The smallest lag includes the least transport delay.
        self._lag_ns = min((lags_ns[topic] for topic in same_clock), default=0)
        self.shifts_ns = {topic: lag_ns - self._lag_ns for topic, lag_ns in lags_ns.items() if topic not in same_clock}

    def stamp_ns(self, topic: str, header_ns: int, log_ns: int) -> int:
        """Return a message's time on the common clock, before the rig's offset is added."""
        if not header_ns:
            return log_ns - self._lag_ns - self._streams[topic].sweep_ns - self._offsets_ns[topic]
        return header_ns + self.shifts_ns.get(topic, 0)

    def notes(self) -> list[str]:
        return [f"{topic} has stamps of 0, so its log times are used." for topic in self.unstamped] + [
            f"{topic} is on another clock; by its log times it is moved {shift_ns / 1e9:+.3f} s."
            for topic, shift_ns in self.shifts_ns.items()
        ]
