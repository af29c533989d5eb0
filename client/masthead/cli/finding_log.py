"""Gathers what the daemon's checks found over a run of scenes."""

from collections import Counter

from masthead.client.text import printable
from masthead.messages import FindingKind, Scene

_Key = tuple[str, FindingKind, bool]


class FindingLog:
    def __init__(self) -> None:
        self.scene_count = 0
        self._start_ns: int | None = None
        self._counts: Counter[_Key] = Counter()
        self._first_s: dict[_Key, float] = {}
        self._texts: dict[_Key, str] = {}

    def add(self, scene: Scene) -> None:
        self.scene_count += 1
        self._start_ns = scene.stamp_ns if self._start_ns is None else self._start_ns
        for health in scene.sensors:
            texts = {(health.name, each.kind, bool(each.position_m)): each.text for each in health.findings}
            self._texts |= texts  # The last estimate is the best.
            self._counts.update(texts.keys())
            for key in texts:
                self._first_s.setdefault(key, (scene.stamp_ns - self._start_ns) * 1e-9)

    def lines(self) -> list[str]:
        return [
            printable(f"{key[0]}: {text} (first at {self._first_s[key]:.1f} s, in {self._counts[key]} scenes)")
            for key, text in self._texts.items()
        ]
