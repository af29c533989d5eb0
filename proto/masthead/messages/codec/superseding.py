"""A live frame that waits gives way to a newer one, in the client and in the daemon."""

from masthead.messages import limits
from masthead.v1 import frame_pb2 as pb

_SKEW_NS = round(limits.MAX_SAMPLE_SKEW_S * 1e9)


def inherit(newer: pb.Frame, older: pb.Frame) -> None:
    """Moves to `newer` what is still needed of the frame that it replaces: motion, and a slow sensor's only look."""
    newer.superseded_count = min(newer.superseded_count + older.superseded_count + 1, 2**31)
    if newer.fresh_start:
        return
    newer.fresh_start = older.fresh_start
    for name in ("imu_samples", "fixes", "contact_scans", "radar_scans", "lidar_scans"):
        samples, others = getattr(newer, name), getattr(older, name)
        renewed = set() if name in ("imu_samples", "fixes") else {sample.sensor for sample in samples}
        # When the older frame was, by each sensor's stamps. The rig may put one on a clock of its own.
        then_ns = {
            s.sensor: older.stamp_ns if abs(s.stamp_ns - older.stamp_ns) <= _SKEW_NS else s.stamp_ns for s in others
        }
        oldest_ns = {sensor: ns + newer.stamp_ns - older.stamp_ns - _SKEW_NS // 2 for sensor, ns in then_ns.items()}
        kept = [s for s in others if s.sensor not in renewed and s.stamp_ns >= oldest_ns[s.sensor]]
        if kept and len(samples) + len(kept) <= limits.MAX_MOTION_SAMPLES_PER_FRAME:
            samples.extend(kept)
            samples.sort(key=lambda sample: sample.stamp_ns)
