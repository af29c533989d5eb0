"""Ground truth of a simulated roadstead, for scoring tracks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.evaluation.track_scores import ScoringFrame, confirmed
from masthead.geometry import Flags, Floats
from masthead.messages import Frame, Track
from masthead.sim import Radar, SimulatedScan, World
from masthead.sim.world import seconds

FIRST_UNSEEN_SEED = 410_000
"""The tracker was tuned, and its networks trained, on lower seeds."""

_MAX_RANGE_M = 100.0
_MIN_RETURNS = 5
_REMEMBERED_S = 2.0
_MATCH_M = 2.0  # from the target's outline


@dataclass(frozen=True, eq=False)
class Truth:
    time_s: float
    own_m: Floats
    boxes: Floats  # (targets, 5): centre x and y, length, width, yaw
    velocities_mps: Floats
    counted: Flags
    with_radar: Flags

    def against(self, tracks: Sequence[Track]) -> ScoringFrame:
        tracks = [track for track in confirmed(tracks) if math.dist(track.position_m, self.own_m) < _MAX_RANGE_M + 10]
        places = np.array([track.position_m for track in tracks]).reshape(-1, 2) @ (1, 1j)
        offsets = (places - (self.boxes[:, :2] @ (1, 1j))[:, None]) * np.exp(-1j * self.boxes[:, 4:])
        outside_m = np.abs([offsets.real, offsets.imag]) - self.boxes[:, 2:4].T[..., None] / 2
        near = np.hypot(*outside_m.clip(0)) < _MATCH_M
        return ScoringFrame(
            self.time_s, self.boxes[:, :2], self.velocities_mps, self.counted, tracks, near, self.with_radar
        )


class TruthRecorder:
    """Builds each frame's ground truth, and decides which targets count.

    A target counts within 100 m, until 2 s after a scan last had five returns from it. The shore never counts.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._seen_s = np.full(len(world.bodies), -np.inf)

    def truth(self, frame: Frame) -> Truth:
        """Return the ground truth at a frame. Call it for every frame, in order."""
        time_s, world = seconds(frame.stamp_ns), self._world
        for scan in frame.lidar_scans:
            assert isinstance(scan, SimulatedScan)
            returns = np.bincount(scan.sources[scan.sources >= 0], minlength=len(world.bodies))
            self._seen_s[returns >= _MIN_RETURNS] = time_s
        truths, own = [body.truth_at(world.sea, time_s) for body in world.bodies], world.own_pose_at(time_s)
        boxes = np.array([(*t.position_m, t.box.length_m, t.box.width_m, t.box.yaw_rad) for t in truths])
        offsets = (boxes[:, :2] - own.translation_m[:2]) @ (1, 1j) * np.exp(-1j * own.yaw_rad)
        counted = (np.abs(offsets) < _MAX_RANGE_M) & (time_s - self._seen_s <= _REMEMBERED_S)
        counted[0] = False
        in_sector = np.abs(np.angle(offsets)) < math.radians(Radar.fov_deg / 2)
        return Truth(
            time_s, own.translation_m[:2], boxes, np.array([t.velocity_mps for t in truths]), counted, in_sector
        )
