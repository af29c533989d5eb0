"""Times one frame's stages, and shows which is under way."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from masthead.perception.stages import BenchedError

_Result = TypeVar("_Result")
STAGES = (
    "queue", "decode", "images", "own_ship", "camera", "network", "lidar", "radar", "fusion", "vision", "tracking",
    "grid", "encode", "total",
)  # fmt: skip


class Stopwatch:
    def __init__(self, benched: Collection[str] = ()) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.last_stage = "decode"
        self.running: object | None = None
        """A token for the spell of `last_stage` that is under way."""
        self.benched = benched

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        watched = stage != "network"  # that runs beside the others, and the model keeps its own deadline
        if watched:
            self.last_stage = stage
            if stage in self.benched:
                raise BenchedError("it hung twice, and is left out until it returns")
            self.running = object()
        start_s = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start_s
            if watched:
                self.running = None

    def aside(self, stage: str, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Times work on another thread."""
        start_s = time.perf_counter()
        result = work(*arguments)
        self.seconds[stage] += time.perf_counter() - start_s
        return result
