"""A stage of the pipeline, and the interface of the runner that runs stages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Generic, ParamSpec, Protocol, TypeVar

from masthead.messages import StageFailure

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Result_co = TypeVar("_Result_co", covariant=True)


class StageName(str, Enum):
    """The pipeline's keys in `Scene.stage_seconds`."""

    IMAGES = "images"
    OWN_SHIP = "own_ship"
    LIDAR = "lidar"
    RADAR = "radar"
    NETWORK = "network"
    CAMERA = "camera"
    VISION = "vision"
    CHECKS = "checks"
    FUSION = "fusion"
    TRACKING = "tracking"
    MAP = "map"
    GRID = "grid"
    CONTOURS = "contours"


class Stage(Generic[_Arguments, _Result]):
    """A function with state of its own, which can be reset without touching any other stage.

    `build` makes the function with fresh state. A boat cannot steer without an `essential` stage. A live frame never
    waits for a `best_effort` one, and its scene is no worse without it.
    """

    def __init__(
        self,
        name: StageName,
        build: Callable[[], Callable[_Arguments, _Result]],
        sensor: str = "",
        *,
        essential: bool = False,
        best_effort: bool = False,
    ) -> None:
        self.name, self.sensor, self.essential, self.best_effort = name, sensor, essential, best_effort
        self._build = build
        self._function: Callable[_Arguments, _Result] | None = None

    @staticmethod
    def per_sensor(
        name: StageName, sensors: Iterable[str], build: Callable[[str], Callable[_Arguments, _Result]]
    ) -> "dict[str, Stage[_Arguments, _Result]]":
        """A separate stage for each sensor, so that one sensor's failure does not affect the others."""
        return {sensor: Stage(name, partial(build, sensor), sensor) for sensor in sensors}

    @property
    def title(self) -> str:
        return f"{self.name.value} ({self.sensor!r})" if self.sensor else self.name.value

    @property
    def function(self) -> Callable[_Arguments, _Result]:
        if self._function is None:
            self._function = self._build()
        return self._function

    @property
    def is_fresh(self) -> bool:
        """Whether its next call begins with new state."""
        return self._function is None

    def reset(self) -> None:
        """Drops the state. A thread that is stuck in the old function can then harm nothing."""
        self._function = None


class Task(Protocol[_Result_co]):
    def result(self) -> _Result_co | None:
        """Waits for the stage, but not for ever. Returns None if it failed."""


class Runner(Protocol):
    """Runs one frame's stages. It decides what overlaps, and what happens when a stage throws or hangs."""

    @property
    def failures(self) -> Sequence[StageFailure]:
        """The failures of this frame so far."""

    def start(
        self, stage: Stage[_Arguments, _Result], *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> Task[_Result]: ...

    def wait_for_earlier_frame(self) -> None:
        """Returns once no earlier frame is in the pipeline."""

    def let_next_frame_start(self) -> None:
        """Says that this frame has done with all that a frame uses before `wait_for_earlier_frame`."""


def results(tasks: Iterable[Task[_Result]]) -> list[_Result]:
    """The results of the tasks that succeed."""
    return [result for task in list(tasks) if (result := task.result()) is not None]


@dataclass(frozen=True)
class Finished(Generic[_Result]):
    """A task whose result is known."""

    value: _Result | None

    def result(self) -> _Result | None:
        return self.value


class InlineRunner:
    """Runs each stage at once on the caller's thread, and lets its errors through. It suits evaluation and tests."""

    failures: Sequence[StageFailure] = ()

    def start(
        self, stage: Stage[_Arguments, _Result], *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> Task[_Result]:
        return Finished(stage.function(*arguments, **options))

    def wait_for_earlier_frame(self) -> None:
        pass

    def let_next_frame_start(self) -> None:
        pass
