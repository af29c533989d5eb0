"""A live frame that waits gives way to a newer one, in the client and in the daemon."""

from google.protobuf.message import Message

from masthead.messages import limits
from masthead.v1 import frame_pb2 as pb

_SKEW_NS = round(limits.MAX_SAMPLE_SKEW_S * 1e9)
_KEPT_NS = round(limits.MAX_INHERITED_AGE_S * 1e9)
_ENVELOPE_BYTES = 1024
_MOTION_LISTS = ("imu_samples", "fixes")
_SCAN_LISTS = ("contact_scans", "radar_scans", "lidar_scans", "images")


def inherit(newer: pb.Frame, older: pb.Frame) -> None:
    """Copies to `newer` what it lacks of the frame that it replaces: motion, and slow sensors' scans and images."""
    newer.superseded_count = min(newer.superseded_count + older.superseded_count + 1, 2**31)
    unrelated = newer.fresh_start or newer.after_gap
    newer.fresh_start |= older.fresh_start
    newer.after_gap |= older.after_gap
    if unrelated:
        return
    for name in (*_MOTION_LISTS, *_SCAN_LISTS):
        samples, others = getattr(newer, name), getattr(older, name)
        renewed = set() if name in _MOTION_LISTS else {sample.sensor for sample in samples}
        # The older frame's time on each sensor's clock. The rig may give a sensor a clock of its own.
        then_ns = {
            s.sensor: older.stamp_ns if abs(s.stamp_ns - older.stamp_ns) <= _SKEW_NS else s.stamp_ns for s in others
        }
        oldest_ns = {sensor: ns + newer.stamp_ns - older.stamp_ns - _KEPT_NS for sensor, ns in then_ns.items()}
        kept = [s for s in others if s.sensor not in renewed and s.stamp_ns >= oldest_ns[s.sensor]]
        if kept and _has_room(newer, name, kept):
            samples.extend(kept)
            samples.sort(key=lambda sample: sample.stamp_ns)


def _has_room(frame: pb.Frame, name: str, samples: list[Message]) -> bool:
    """A frame past a limit would be refused, and its own samples lost."""
    count = len(getattr(frame, name)) + len(samples)
    if name in _MOTION_LISTS:
        return count <= limits.MAX_MOTION_SAMPLES_PER_FRAME
    size_bytes = frame.ByteSize() + sum(sample.ByteSize() for sample in samples)
    return count <= limits.MAX_SCANS_PER_FRAME and size_bytes < limits.MAX_MESSAGE_BYTES - _ENVELOPE_BYTES
