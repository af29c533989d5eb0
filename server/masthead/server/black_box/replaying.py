"""Runs recorded frames through the pipeline again, with the same arrivals and the same failures of stages."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from masthead.messages import Source, StageFailure
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_rig
from masthead.messages.codec.values import decode_lat_lon, present
from masthead.perception.stages import Finished, InlineRunner, Stage, Task
from masthead.server.ingest import Arrival
from masthead.server.processor import Outcome, process
from masthead.server.runtime.runner import describe, note_failure
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.v1 import black_box_pb2 as pb

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Replayer:
    def __init__(self) -> None:
        self._session: Session | None = None
        self._toolkit: Toolkit | None = None

    def step(self, feed: pb.RecordedFeed, record: pb.RecordedFrame, toolkit: Toolkit, *, follows: bool) -> Outcome:
        """`follows` says that it is from the same feed as the last frame. Raises InputError."""
        if self._session is None or not follows or toolkit is not self._toolkit:
            origin = decode_lat_lon(record, "origin") if record.index_in_feed else None
            self._session = Session(decode_rig(feed.start.rig), toolkit, Source(feed.start.source), origin=origin)
        self._toolkit = toolkit
        if record.after_reconnection:
            self._session.ingest.note_reconnection()
        times = record.received_s, record.frame.age_s, present(record, "posted_s"), present(record, "received_wall_ns")
        outcome = process(self._session, _ScriptedRunner(record.stage_calls), record.frame, Arrival(*times))
        if record.failed and not outcome.failure:
            self._session.fail(self._session.epoch)
            return Outcome(failure=StageFailure("total", "it failed on the boat"))
        return outcome


@dataclass(frozen=True)
class _Failed(Generic[_Result]):
    """The pipeline learns of a failure when it asks for the result, as it did on the boat."""

    failures: list[StageFailure]
    failure: StageFailure

    def result(self) -> _Result | None:
        note_failure(self.failures, self.failure)
        return None


class _ScriptedRunner(InlineRunner):
    """Runs one frame's stages in turn, and withholds each result that the boat's pipeline did not get."""

    def __init__(self, calls: Iterable[pb.StageCall]) -> None:
        self.failures: list[StageFailure] = []
        self.seconds: dict[str, float] = defaultdict(float)
        self._calls = {(call.stage, call.sensor, call.ordinal): call for call in calls}
        self._counts: Counter[tuple[str, str]] = Counter()

    def end_frame(self, *, blind: bool) -> None:
        pass

    def start(
        self, stage: Stage[_Arguments, _Result], *arguments: _Arguments.args, **options: _Arguments.kwargs
    ) -> Task[_Result]:
        key, began_s = (stage.name.value, stage.sensor), steady_s()
        call = self._calls.get((*key, self._counts[key]), pb.StageCall())
        self._counts[key] += 1
        result: Any = None
        cause = call.failure
        if call.fresh:
            stage.reset()
        try:
            result = None if call.skipped else stage.function(*arguments, **options)
        except Exception as error:  # With other settings, a stage can throw where it did not on the boat.
            stage.reset()
            cause = cause or describe(error)
        self.seconds[stage.name.value] += steady_s() - began_s
        if not cause:
            return Finished(result)
        failed: _Failed[_Result] = _Failed(self.failures, StageFailure(stage.name.value, cause, stage.sensor))
        return Finished(failed.result()) if call.skipped else failed
