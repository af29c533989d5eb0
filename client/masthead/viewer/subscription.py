"""Keeps the newest scene from one daemon, and says how the link is."""

import json
import threading
import time
from typing import Any

from masthead.client import Client, DaemonError, pace_for
from masthead.messages import Layer, Scene
from masthead.messages.codec import scene_to_json
from masthead.viewer.risk import by_risk, threatens

_FAST_RATE_HZ = 10.0
_RETRY_S = 1.0
_SLOW_LINK_AGE_S = 3.0  # over a radio link every scene has expired when it comes; this much is a delay, not a fault


class Subscription:
    """`client` must allow expired and replayed scenes: the page marks them."""

    def __init__(self, client: Client, link_kbps: float | None = None, rate_hz: float | None = None) -> None:
        self._client = client
        self._pace = pace_for(link_kbps, rate_hz, _FAST_RATE_HZ) | {"compress": True}
        period_s = 1 / self._pace["max_rate_hz"]
        self._limits = {
            "lost_after_s": 2 * max(period_s, 1.0) + 0.5,
            "stale_after_s": _SLOW_LINK_AGE_S - 1 + period_s if link_kbps or period_s > 0.5 else 0.0,
        }
        self._news = threading.Condition()
        self._scene: Scene | None = None
        self._count = 0
        self._came_s = time.monotonic()
        self._trouble = ""
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="masthead-view", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def report(self, after: int, timeout_s: float) -> str:
        """JSON for the page. It has a scene unless number `after` is still the newest when the time is up."""
        with self._news:
            self._news.wait_for(lambda: self._count != after, timeout_s)
            scene, count, came_s, trouble = self._scene, self._count, self._came_s, self._trouble
        report: dict[str, Any] = {"count": count, "server": self._client.address, "trouble": trouble, **self._limits}
        body = "null"
        if scene is not None and count != after:
            ranked, body = by_risk(scene.tracks), scene_to_json(scene)
            report["ranked"] = [str(track.id) for track in ranked]
            report["threats"] = [str(track.id) for track in ranked if threatens(track)]
        report["silent_s"] = time.monotonic() - came_s
        return f'{{"link": {json.dumps(report)}, "scene": {body}}}'

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                for scene in self._client.watch(list(Layer), **self._pace):
                    self._take(scene)
            except DaemonError as error:
                self._trouble = str(error)
            self._closed.wait(_RETRY_S)

    def _take(self, scene: Scene) -> None:
        """While the link is down, the client repeats its last scene."""
        with self._news:
            if self._scene is None or (scene.epoch, scene.sequence) != (self._scene.epoch, self._scene.sequence):
                self._scene, self._count, self._came_s, self._trouble = scene, self._count + 1, time.monotonic(), ""
                self._news.notify_all()
