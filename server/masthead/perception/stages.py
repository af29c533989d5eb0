"""Runs the pipeline's stages, so that one which throws costs only what it would have made."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol, TypeVar

from masthead.perception.health import HealthMonitor

StageTimer = Callable[[str], AbstractContextManager[object]]
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class _OfSensor(Protocol):
    @property
    def sensor(self) -> str: ...


class BenchedError(Exception):
    """A stage's timer may raise this, to keep a stage that hangs from running."""


class Stages:
    def __init__(self, health: HealthMonitor) -> None:
        self._health = health
        self._logged: set[tuple[str, type]] = set()

    def attempt(
        self, timed: StageTimer, stage: str, work: Callable[[], _Result], sensors: Iterable[str] = ()
    ) -> _Result | None:
        """None if it fails. `sensors` then count as not working."""
        try:
            with timed(stage):
                return work()
        except BenchedError as error:
            self._health.fail(stage, str(error), *sensors)
        except Exception as error:
            if (stage, type(error)) not in self._logged:
                self._logged.add((stage, type(error)))
                _log.exception("The %s stage failed", stage)
            self._health.fail(stage, describe(error), *sensors)
        return None

    def each(
        self, timed: StageTimer, stage: str, work: Callable[..., _Result | None], items: Iterable[_OfSensor], *more: Any
    ) -> list[_Result]:
        """`work(item, *more)` for each item on which it succeeds."""
        results = (self.attempt(timed, stage, partial(work, item, *more), [item.sensor]) for item in items)
        return [result for result in results if result is not None]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]
