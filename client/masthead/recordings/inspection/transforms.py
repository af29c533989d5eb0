"""The static part of a recording's tf tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from masthead.geometry import Pose
from masthead.messages import InputError
from masthead.recordings.ros import pose_from_transform

_WORLD_FRAMES = ("map", "odom", "world", "earth", "utm", "camera_init")
_BODY_FRAMES = ("base_link", "base_footprint", "body", "base")
_MAX_FRAMES = 4096


def is_world_frame(frame: str) -> bool:
    return frame.rpartition("/")[2] in _WORLD_FRAMES


class Transforms:
    def __init__(self) -> None:
        self.bad: dict[str, str] = {}
        """Why the transform to each of these frames is invalid."""
        self._links: dict[str, tuple[str, Pose]] = {}  # child to parent, and parent_from_child
        self._static: set[str] = set()
        self._moving: set[str] = set()

    def add(self, message: Any, *, static: bool) -> None:
        """Add a TFMessage. ROS 1 repeats static transforms on /tf, so one there counts as static until it changes."""
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            settled = not static and (child in self._static or child in self._moving)
            if settled or is_world_frame(parent) or len(self._links) + len(self._moving) + len(self.bad) >= _MAX_FRAMES:
                continue
            try:
                pose = pose_from_transform(stamped.transform)
            except InputError as error:
                self.bad[child] = str(error)
                continue
            last_parent, last = self._links.get(child, (parent, pose))
            self._links[child] = parent, pose
            if static:
                self._static.add(child)
            elif last_parent != parent or not _same(pose, last):
                self._moving.add(child)
                del self._links[child]

    def body_frame(self, frames: Sequence[str]) -> str | None:
        """Return the boat's frame: base_link or a similar name, or else the root above the first of `frames`.

        A calibration tool may root the tree in a camera's or an IMU's frame. Then the first frame itself is used.
        """
        named = {frame for child, (parent, _) in self._links.items() for frame in (child, parent)}
        placed = [frame for frame in frames if frame in named]
        roots = [self._root(frame)[0] for frame in placed]
        for root in roots:
            for wanted in _BODY_FRAMES:
                for frame in sorted(named, key=lambda frame: (len(frame), frame)):
                    if frame.rpartition("/")[2] == wanted and self._root(frame)[0] == root:
                        return frame
        if not roots:
            return None
        return placed[0] if roots[0] in placed or "optical" in roots[0] else roots[0]

    def between(self, target: str, source: str) -> Pose | None:
        """Return `target_from_source`, or None if no static transforms connect the two."""
        (root, root_from_target), (other_root, root_from_source) = self._root(target), self._root(source)
        return root_from_target.inverse() @ root_from_source if root == other_root else None

    def _root(self, frame: str) -> tuple[str, Pose]:
        root_from_frame, seen = Pose(), set()
        while frame in self._links and frame not in seen:
            seen.add(frame)
            frame, parent_from_child = self._links[frame]
            root_from_frame = parent_from_child @ root_from_frame
        return frame, root_from_frame


def _same(a: Pose, b: Pose) -> bool:
    return bool(max(np.abs(a.rotation - b.rotation).max(), np.abs(a.translation_m - b.translation_m).max()) < 1e-6)
