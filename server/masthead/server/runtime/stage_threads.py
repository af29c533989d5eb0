"""The threads on which stages run, and what is known of each stage from one frame to the next.

Python cannot end a thread. A thread that hangs is left behind, and its stage starts again with new state.
"""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

from masthead.messages.clock import steady_s
from masthead.perception.stages import Stage, StageName

_Result = TypeVar("_Result")
_Key = tuple[StageName, str]
_Inbox = SimpleQueue["Job[Any] | None"]

_LOG_PERIOD_S = 60.0  # for each stage and type of error
_MAX_HANGS = 2  # A stage that holds this many threads is disabled, since another try would only lose one more.
_log = logging.getLogger(__name__)


class DisabledStage(NamedTuple):
    stage: Stage[..., Any]
    since_s: float


class Job(Generic[_Result]):
    """One call of a stage. A frame makes a dozen, so it is lighter than a Future."""

    def __init__(self, stage: Stage[..., _Result], work: Callable[[], _Result], inbox: _Inbox) -> None:
        self.stage, self.inbox, self.started_s = stage, inbox, steady_s()
        self.result: _Result | None = None
        self.error: BaseException | None = None
        self.seconds = 0.0
        self.is_done = False
        self._work, self._running = work, threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        start_s = steady_s()
        try:
            self.result = self._work()
        except BaseException as error:
            self.error = error
        self.seconds, self.is_done = steady_s() - start_s, True
        self._running.release()

    def wait(self, timeout_s: float) -> bool:
        """Returns whether it is done."""
        return self.is_done or self._running.acquire(timeout=timeout_s) or self.is_done


class StageThreads:
    """It lasts as long as the process, since hung threads do too. Any thread may call it.

    A stage counts as hung after `timeout_s`, and as slow after `slow_s`.
    """

    def __init__(self, timeout_s: float, slow_s: float) -> None:
        self.timeout_s, self.slow_s = timeout_s, min(slow_s, timeout_s)
        self.heartbeat = 0
        """Rises for as long as a frame is making progress or waiting with a deadline."""
        self.patient_until_s = -math.inf
        """Until then, live frames wait in full for slow stages."""
        self._lock = threading.RLock()
        self._idle: list[_Inbox] = []  # A stack, since the thread that was used last starts soonest.
        self._running: dict[_Key, Job[Any]] = {}
        self._hung: list[Job[Any]] = []
        self._slow: set[_Key] = set()
        self._failing_s: dict[StageName, tuple[float, float]] = {}  # the first and last of a run of failures
        self._logged_s: dict[tuple[StageName, type], float] = {}

    def obstacle_to(self, stage: Stage[..., Any]) -> str:
        """Why the stage cannot be called now. Empty if it can."""
        with self._lock:
            if earlier := self._running.get(_key(stage)):
                self.settle(earlier)
            if earlier := self._running.get(_key(stage)):
                return f"it has been busy with an earlier sample for {steady_s() - earlier.started_s:.1f} s"
            if self._hung and sum(_key(job.stage) == _key(stage) for job in self._hung) >= _MAX_HANGS:
                return "it hung twice, and is left out until it returns or the daemon restarts"
            return ""

    def was_slow(self, stage: Stage[..., Any]) -> bool:
        return _key(stage) in self._slow

    def submit(self, stage: Stage[..., _Result], work: Callable[[], _Result]) -> Job[_Result]:
        with self._lock:
            self.heartbeat += 1
            self._running[_key(stage)] = job = Job(stage, work, self._idle.pop() if self._idle else _new_thread())
        job.inbox.put(job)
        return job

    def settle_all(self) -> None:
        """Leaves out the essential stages. The frame before may still wait for one, and must report any reset of it."""
        with self._lock:
            for job in [job for job in self._running.values() if not job.stage.essential]:
                self.settle(job)
            self._hung = [job for job in self._hung if not job.is_done]

    def settle(self, job: Job[Any]) -> None:
        """Takes a job off the running ones if it has ended or hung."""
        with self._lock:
            if self._running.get(key := _key(job.stage)) is not job:
                return
            if not job.is_done:
                if steady_s() - job.started_s > self.timeout_s:
                    self.abandon(job)
                return
            del self._running[key]
            self._idle.append(job.inbox)
            if job.error is not None:
                self._reset_after(job.error, job.stage)
                return
            self._failing_s.pop(job.stage.name, None)
            (self._slow.add if job.seconds > self.slow_s else self._slow.discard)(key)

    def abandon(self, job: Job[Any]) -> None:
        with self._lock:
            if self._running.get(key := _key(job.stage)) is job:
                _log.error("The %s stage has hung, so it starts again on another thread", job.stage.title)
                del self._running[key]
                job.inbox.put(None)
                job.stage.reset()
                self._hung.append(job)

    def disabled(self) -> list[DisabledStage]:
        """The stages that are left out because they keep hanging."""
        hung = [job for job in self._hung if not job.is_done]
        counts, latest = Counter(_key(job.stage) for job in hung), {_key(job.stage): job for job in hung}
        jobs = (latest[key] for key, count in counts.items() if count >= _MAX_HANGS)
        return [DisabledStage(job.stage, job.started_s + self.timeout_s) for job in jobs]

    def failing_essentials(self) -> dict[StageName, float]:
        """For how long each essential stage that fails has thrown on every frame."""
        return {name: last_s - first_s for name, (first_s, last_s) in self._failing_s.copy().items()}

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().put(None)

    def _reset_after(self, error: BaseException, stage: Stage[..., Any]) -> None:
        stage.reset()  # Its state may be half updated.
        now_s = steady_s()
        if stage.essential:
            self._failing_s[stage.name] = self._failing_s.get(stage.name, (now_s,))[0], now_s
        if now_s > self._logged_s.get(kind := (stage.name, type(error)), -math.inf) + _LOG_PERIOD_S:
            self._logged_s[kind] = now_s
            _log.error("The %s stage failed", stage.title, exc_info=error)


def _key(stage: Stage[..., Any]) -> _Key:
    """It is the same for the stages of every epoch."""
    return stage.name, stage.sensor


def _new_thread() -> _Inbox:
    def serve() -> None:
        while job := inbox.get():
            job.run()
            del job  # Otherwise an idle thread would keep a frame's arrays.

    inbox: _Inbox = SimpleQueue()
    threading.Thread(target=serve, name="stage", daemon=True).start()
    return inbox
