"""Keeps the newest scene from one daemon, and reports the state of the link."""

import json
import threading
import time
from typing import Any

from masthead.client import Client, DaemonError, pace_for
from masthead.messages import Layer, RiskLevel, Scene, by_risk
from masthead.messages.codec import scene_to_json

_FAST_RATE_HZ = 10.0
_RETRY_S = 1.0
# Over a radio link every scene has expired on arrival. Up to this age it counts as delayed, not as a fault.
_SLOW_LINK_AGE_S = 3.0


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
        self._new_scene = threading.Condition()
        self._scene: Scene | None = None
        self._count = 0
        self._received_s = time.monotonic()
        self._error = ""
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="masthead-view", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def report(self, after: int, timeout_s: float) -> str:
        """Return JSON for the page, waiting up to `timeout_s` for a scene newer than number `after`.

        If none arrives, the JSON has no scene.
        """
        with self._new_scene:
            self._new_scene.wait_for(lambda: self._count != after, timeout_s)
            scene, count, received_s, error = self._scene, self._count, self._received_s, self._error
        report: dict[str, Any] = {"count": count, "server": self._client.address, "trouble": error, **self._limits}
        body = "null"
        if scene is not None and count != after:
            ranked, body = by_risk(scene.tracks), scene_to_json(scene)
            report["ranked"] = [str(track.id) for track in ranked]
            report["threats"] = [str(track.id) for track in ranked if track.risk.level is RiskLevel.ALARM]
        report["silent_s"] = time.monotonic() - received_s
        return f'{{"link": {json.dumps(report)}, "scene": {body}}}'

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                for scene in self._client.watch(list(Layer), **self._watch_options):
                    self._store(scene)
            except DaemonError as error:
                self._error = str(error)
            self._closed.wait(_RETRY_S)

    def _store(self, scene: Scene) -> None:
        """Store a scene unless it is a repeat. While the link is down, the client repeats its last scene."""
        with self._new_scene:
            if self._scene is None or (scene.epoch, scene.sequence) != (self._scene.epoch, self._scene.sequence):
                self._scene, self._count, self._received_s, self._error = scene, self._count + 1, time.monotonic(), ""
                self._new_scene.notify_all()
