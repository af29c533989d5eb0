"""A live frame that waits gives way to a newer one, in the client and in the daemon."""

from masthead.messages import limits
from masthead.v1 import frame_pb2 as pb


def inherit(newer: pb.Frame, older: pb.Frame) -> None:
    """Moves to `newer` what is still needed of the frame that it replaces: motion, and a slow sensor's only look."""
    newer.superseded_count = min(newer.superseded_count + older.superseded_count + 1, 2**31)
    if newer.fresh_start:
        return
    newer.fresh_start = older.fresh_start
    oldest_ns = newer.stamp_ns - round(limits.MAX_SAMPLE_SKEW_S / 2 * 1e9)
    for name in ("imu_samples", "fixes", "contact_scans", "radar_scans", "lidar_scans"):
        samples = getattr(newer, name)
        renewed = set() if name in ("imu_samples", "fixes") else {sample.sensor for sample in samples}
        kept = [s for s in getattr(older, name) if s.sensor not in renewed and s.stamp_ns >= oldest_ns]
        if kept and len(samples) + len(kept) <= limits.MAX_MOTION_SAMPLES_PER_FRAME:
            samples.extend(kept)
            samples.sort(key=lambda sample: sample.stamp_ns)
