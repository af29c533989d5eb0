"""Where a link hands in its samples, and says what went wrong."""

import logging
import re
import threading
import time
from collections import Counter
from typing import Any

from masthead.bridges.feed import Feed
from masthead.messages import Sample, Source

_log = logging.getLogger("masthead.bridge")
_REPORT_PERIOD_S = 60.0
_MAX_TEXT_LENGTH = 300
_CAMERA_URL = re.compile(r"(?i)\b(rtsps?|https?)://(?:\S*@)?([^\s/?'\"]*)[^\s'\"]*")


class Inlet:
    def __init__(self, label: str, feed: Feed | None, stopping: threading.Event) -> None:
        self.label, self.stopping = label, stopping
        self.counts: Counter[str] = Counter()
        """How many "samples" it has read, and how much it has "skipped"."""
        self._feed = feed
        self._faults = {False: "", True: ""}  # of its reading, and of its output
        self._report_s = 0.0

    def put(self, sample: Sample) -> None:
        """Feeds a sample. Its stamp must be on this machine's wall clock. On a live feed this never waits."""
        assert self._feed is not None
        self.counts["samples"] += 1
        self.note_working()
        self._feed.put(sample)

    def skip(self, cause: object) -> None:
        """Counts a bad sentence, packet or message. At most one a minute is logged."""
        self.counts["skipped"] += 1
        if time.monotonic() >= self._report_s:
            self._report_s = time.monotonic() + _REPORT_PERIOD_S
            self.warn(f"skipped bad input ({self.counts['skipped']} so far): {cause}")

    def amend(self, name: str, **keys: Any) -> None:
        """Sets rig keys that the device itself states. A change clears the daemon's state. Raises InputError."""
        assert self._feed is not None
        self._feed.amend(name, keys)

    def declare(self, source: Source) -> None:
        """Says that the samples come from a replay or a simulation. The whole feed is marked so from then on."""
        if self._feed is not None and self._feed.declare(source):
            self.warn(f"its data is from a {source.name.lower()}, so the scenes are marked as not live")

    def note_fault(self, cause: object, *, of_output: bool = False) -> None:
        """Logs why the link does not work, once for each cause in a row. A sample does not end its output's fault."""
        if (text := str(cause) or type(cause).__name__) != self._faults[of_output]:
            self._faults[of_output] = text
            self.warn(f"{text}; trying again")

    def note_working(self, *, of_output: bool = False) -> None:
        if self._faults[of_output]:
            self._faults[of_output] = ""
            _log.info("%s: it works again", self.label)

    def warn(self, text: str) -> None:
        _log.warning("%s: %s", self.label, without_secrets(text)[:_MAX_TEXT_LENGTH])


def without_secrets(text: str) -> str:
    """Cuts each camera's URL down to its host. Cameras take passwords before the host, in the path and in the query."""
    return _CAMERA_URL.sub(r"\1://\2", text)
