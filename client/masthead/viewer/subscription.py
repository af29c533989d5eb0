"""Keeps the newest scene from one daemon and the last that had data, and reports the state of the link."""

import re
import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from masthead.client import Client, DaemonError, pace_for
from masthead.messages import Layer, Rig, Scene, Source
from masthead.messages.clock import steady_s
from masthead.viewer.snapshot import Snapshot, report_json

_FAST_RATE_HZ = 10.0
_RETRY_S, _POLL_S = 1.0, 0.4
# Over a radio link every scene has expired on arrival. Up to this age it counts as delayed, not as a fault.
_SLOW_LINK_AGE_S = 3.0
_GRPC_DETAIL = re.compile(r"(no answer from a daemon at \S+): .*?(\. (?:Are these|Does it) [^.]*\?)?", re.DOTALL)


@dataclass(frozen=True)
class _State:
    """Its IDs are random, so that a page which outlives `masthead view` takes nothing old for new."""

    version: str = ""
    """It changes with each scene."""
    feed: str = ""
    """It changes with each epoch, also across the daemon's restarts."""
    ended: bool = False
    """A replay or a simulation has hung up."""
    replaced: bool = False
    """Another feeder has since taken its place, and has yet to give a scene."""


class Subscription:
    """Watches a daemon on a thread. `client` must allow expired and replayed scenes, which the page marks as such."""

    def __init__(self, client: Client, link_kbps: float | None = None, rate_hz: float | None = None) -> None:
        self._client = client
        self._watch_options = pace_for(link_kbps, rate_hz, _FAST_RATE_HZ) | {"compress": True}
        period_s = 1 / self._watch_options["max_rate_hz"]
        self._limits = {
            "lost_after_s": 2 * max(period_s, 1.0) + 0.5,
            "stale_after_s": _SLOW_LINK_AGE_S - 1 + period_s if link_kbps or period_s > 0.5 else 0.0,
        }
        self._changed = threading.Condition()
        self._latest: Snapshot | None = None
        self._known: Snapshot | None = None
        self._rig: Rig | None = None
        self._state = _State(secrets.token_hex(8))
        self._received_s = self._known_captured_s = steady_s()
        self._error = ""
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="masthead-view", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def end(self) -> None:
        """Tells the open pages that the run is over, so that they raise no alarm when this process goes."""
        with self._changed:
            self.close()
            self._state = replace(self._state, version=secrets.token_hex(8), ended=True)
            self._changed.notify_all()
        time.sleep(_POLL_S)

    def about(self) -> str:
        return '{"recording": null}'

    def mark(self, text: str) -> str:
        try:
            return self._client.mark(text)
        except DaemonError as error:
            raise DaemonError(_in_plain_words(error)) from None

    def report(self, query: Mapping[str, str]) -> str:
        """Waits a moment for a scene other than version `after`. If none comes, the JSON has no scene."""
        asked_s = steady_s()
        with self._changed:
            is_new = self._changed.wait_for(lambda: self._state.version != query.get("after"), _POLL_S)
            state, latest, known = self._state, self._latest, self._known
            received_s, captured_s = self._received_s, self._known_captured_s
        link = {"server": self._client.address, "trouble": self._error, **self._limits, **asdict(state)}
        now_s = steady_s()  # The page adds `held_s` to when it asked, so that ages include the way to it.
        silent_s = now_s - received_s if latest else None
        link |= {"held_s": now_s - asked_s, "silent_s": silent_s, "known_age_s": now_s - captured_s}
        return report_json(link, latest if is_new else None, known)

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                for scene in self._client.watch(list(Layer), **self._watch_options):
                    self._store(scene)
            except DaemonError as error:
                self._error = _in_plain_words(error)
            self._closed.wait(_RETRY_S)

    def _store(self, scene: Scene) -> None:
        received_s, last = steady_s(), self._latest and self._latest.scene
        if last and (scene.epoch, scene.sequence) == (last.epoch, last.sequence):
            return  # While the link is down, the client repeats its last scene.
        is_fed = scene.source is not Source.UNSPECIFIED
        is_same = last and (last.epoch, last.source) == (scene.epoch, scene.source) and last.sequence < scene.sequence
        is_new_feed = is_fed and not is_same
        self._rig = None if is_new_feed else self._rig
        may_have_ended = scene.source in (Source.REPLAY, Source.SIMULATION) and not Snapshot(scene, None).has_frame
        was_over = may_have_ended and not is_new_feed and (self._state.ended or self._state.replaced)
        ended, replaced = was_over and self._state.ended, was_over and self._state.replaced
        if may_have_ended or (is_fed and self._rig is None):
            with suppress(DaemonError):  # The next scene asks again.
                status = self._client.status()
                self._rig, ended = self._rig or status.rig, may_have_ended and not status.feeder_connected
                # Until a feeder's first frame, the daemon's scenes name the source of the one before.
                is_other = status.rig != self._rig or status.feed_source not in (scene.source, Source.UNSPECIFIED)
                replaced = may_have_ended and not ended and (was_over or is_other)
        with self._changed:
            if self._closed.is_set():
                return
            self._latest, self._received_s, self._error = Snapshot(scene, self._rig), received_s, ""
            if self._latest.has_frame:
                self._known, self._known_captured_s = self._latest, received_s - scene.age_s
            elif is_new_feed:
                self._known = None
            version = secrets.token_hex(8)
            self._state = _State(version, version if is_new_feed else self._state.feed, ended, replaced)
            self._changed.notify_all()


def _in_plain_words(error: DaemonError) -> str:
    """Leaves out gRPC's own account of a failed connection, and keeps any hint."""
    found = _GRPC_DETAIL.fullmatch(str(error))
    return found[1] + (found[2] or ".") if found else str(error)
