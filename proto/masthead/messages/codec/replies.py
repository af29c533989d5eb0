"""Feed replies and the daemon's status."""

from functools import partial
from typing import Any

from masthead.messages.codec.rig import decode_rig, encode_rig
from masthead.messages.codec.scene import decode_health, decode_scene, encode_health
from masthead.messages.codec.values import present
from masthead.messages.errors import Fault
from masthead.messages.replies import DaemonStatus, DropReason, Reply
from masthead.messages.scene import Source, Status
from masthead.v1 import perception_pb2 as pb


def encode_reply(reply: Reply) -> pb.FeedResponse:
    """Encodes all but the scene, which the daemon holds as a message already."""
    dropped: Any = reply.dropped and reply.dropped.value
    faults = [pb.Fault(**vars(fault)) for fault in reply.faults]
    return pb.FeedResponse(request_index=reply.request_index, faults=faults, dropped=dropped)


def decode_reply(message: pb.FeedResponse) -> Reply:
    return Reply(
        read_scene=partial(decode_scene, message.scene) if message.HasField("scene") else None,
        faults=tuple(Fault(f.field, f.cause, f.sensor, f.repeat, present(f, "clock_offset_s")) for f in message.faults),
        dropped=DropReason(message.dropped) if message.dropped else None,
        request_index=message.request_index,
    )


def encode_status(status: DaemonStatus) -> pb.GetStatusResponse:
    encoded: dict[str, Any] = {
        "rig": status.rig and encode_rig(status.rig),
        "status": status.status.value,
        "source": status.source.value,
        "feed_source": status.feed_source.value,
        "sensors": map(encode_health, status.sensors),
    }
    return pb.GetStatusResponse(**{**vars(status), **encoded})


def decode_status(message: pb.GetStatusResponse) -> DaemonStatus:
    return DaemonStatus(
        version=message.version,
        engine=message.engine,
        rig=decode_rig(message.rig) if message.HasField("rig") else None,
        status=Status(message.status),
        source=Source(message.source),
        sensors=tuple(map(decode_health, message.sensors)),
        feeder_connected=message.feeder_connected,
        watcher_count=message.watcher_count,
        planner_count=message.planner_count,
        feed_source=Source(message.feed_source),
    )
