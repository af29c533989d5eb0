"""Notes with each frame all else that decided its scene."""

from masthead.messages.codec.values import encode_lat_lon
from masthead.server.black_box.recorder import Recorder
from masthead.server.ingest import Arrival
from masthead.server.processor import Outcome
from masthead.server.runtime.runner import StageCall
from masthead.v1 import black_box_pb2 as pb
from masthead.v1 import frame_pb2, perception_pb2


class FrameLog:
    """Each frame calls it in its turn, so its order is the pipeline's."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._feed, self._index, self._reconnected = pb.RecordedFeed(), 0, False

    def note_start(self, start: perception_pb2.FeedStart, *, resumed: bool) -> None:
        self._reconnected = resumed
        if not resumed:
            self._feed, self._index = pb.RecordedFeed(start=start), 0

    def add(self, frame: frame_pb2.Frame, arrival: Arrival, calls: list[StageCall], outcome: Outcome) -> int:
        """Returns the frame's number."""
        record = pb.RecordedFrame(
            index_in_feed=self._index,
            after_reconnection=self._reconnected,
            received_s=arrival.received_s,
            posted_s=arrival.posted_s,
            received_wall_ns=arrival.received_wall_ns,
            stage_calls=[pb.StageCall(**vars(call)) for call in calls if call.fresh or call.failure or call.skipped],
            failed=outcome.failure is not None,
            origin=encode_lat_lon(outcome.origin),
        )
        self._index, self._reconnected = self._index + 1, False
        return self._recorder.add_frame(record, frame, self._feed)
