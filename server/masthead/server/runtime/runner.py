"""Runs one frame's stages side by side, so that a stage that throws or hangs costs only itself."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from masthead.messages import MastheadError, StageFailure
from masthead.messages.clock import steady_s
from masthead.perception.stages import Finished, Stage, StageName, Task
from masthead.server.runtime.stage_threads import Job, StageThreads
from masthead.server.runtime.worker import Turn

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_TICK_S = 0.1
_PATIENT_S = 10.0


@dataclass
class StageCall:
    """How one call of a stage went. black_box.proto explains each field."""

    stage: str
    sensor: str
    ordinal: int
    fresh: bool = False
    failure: str = ""
    skipped: bool = False


@dataclass(eq=False)
class _ThreadTask(Generic[_Result]):
    runner: "ThreadRunner"
    job: Job[_Result]
    patience_s: float
    call: StageCall
    _finished: Finished[_Result] | None = None

    def result(self) -> _Result | None:
        self._finished = self._finished or Finished(self.runner.wait_for(self))
        return self._finished.value


class ThreadRunner:
    """The daemon's runner. Each frame has its own.

    A live frame does not wait for a slow stage that is not essential, so that the planner still gets the other sensors'
    scene in time. If that leaves a scene blind, there are no others, and frames wait in full while stages stay slow.
    """

    def __init__(self, threads: StageThreads, turn: Turn, *, live: bool) -> None:
        self.failures: list[StageFailure] = []
        self.seconds: dict[str, float] = defaultdict(float)
        self.calls: list[StageCall] = []
        self._threads, self._turn, self._live = threads, turn, live
        self._hurried, self._overran = live and steady_s() > threads.patient_until_s, False
        self._latest: dict[tuple[StageName, str], _ThreadTask[Any]] = {}
        self._counts: dict[tuple[StageName, str], int] = defaultdict(int)
        threads.settle_all()

    def wait_for_earlier_frame(self) -> None:
        self._turn.wait_for_earlier()

    def let_next_frame_start(self) -> None:
        self._turn.release()

    def end_frame(self, *, blind: bool) -> None:
        if self._overran and (blind or steady_s() < self._threads.patient_until_s):
            self._threads.patient_until_s = steady_s() + _PATIENT_S
        self._latest.clear()  # The tasks refer to this runner, and a cycle would keep the frame's arrays.

    def start(
        self, stage: Stage[_Arguments, _Result], *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> Task[_Result]:
        key = stage.name, stage.sensor
        if earlier := self._latest.get(key):  # One stage's samples must be taken in order.
            earlier.result()
        obstacle = self._threads.obstacle_to(stage)
        self.calls.append(call := StageCall(stage.name.value, stage.sensor, self._counts[key], stage.is_fresh))
        self._counts[key] += 1
        if obstacle:
            call.skipped = True
            if not (self._live and stage.best_effort):
                self._fail(call, obstacle)
            return Finished(None)
        job = self._threads.submit(stage, lambda: stage.function(*arguments, **options))
        self._latest[key] = task = _ThreadTask(self, job, self._patience_s(stage), call)
        return task

    def wait_for(self, task: _ThreadTask[_Result]) -> _Result | None:
        """Waits in ticks and counts those, so that a process that was suspended is not taken for a hang."""
        job, threads = task.job, self._threads
        if self._live and job.stage.best_effort and not job.is_done:
            task.call.skipped = True
            return None
        waited_s = min(steady_s() - job.started_s, task.patience_s - _TICK_S)
        while waited_s < task.patience_s - 1e-6:
            threads.heartbeat += 1
            if not job.wait(_TICK_S):
                waited_s += _TICK_S
                continue
            threads.settle(job)
            if job.error is not None:
                self._fail(task.call, describe(job.error))
                return None
            self.seconds[job.stage.name.value] += job.seconds
            self._overran |= job.seconds > threads.slow_s
            return job.result
        hung, self._overran = task.patience_s >= threads.timeout_s, True
        cause = f"it hung for over {threads.timeout_s:g} s" if hung else "it is too slow for a live frame"
        self._fail(task.call, cause)
        if hung:
            threads.abandon(job)
        return None

    def _patience_s(self, stage: Stage[..., Any]) -> float:
        if stage.essential or not self._hurried:
            return self._threads.timeout_s
        # A stage that was too slow last time will likely be so again.
        return _TICK_S if self._threads.was_slow(stage) else self._threads.slow_s

    def _fail(self, call: StageCall, cause: str) -> None:
        call.failure = cause
        note_failure(self.failures, StageFailure(call.stage, cause, call.sensor))


def note_failure(failures: list[StageFailure], failure: StageFailure) -> None:
    """A frame names each stage and sensor once, with its first cause."""
    if not any((each.stage, each.sensor) == (failure.stage, failure.sensor) for each in failures):
        failures.append(failure)


def describe(error: BaseException) -> str:
    return (str(error) if isinstance(error, MastheadError) else f"{type(error).__name__}: {error}")[:200]
