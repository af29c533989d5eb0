"""The boat's angular velocity, from its attitude in one scene after another."""

from collections import deque

from scipy.spatial.transform import Rotation

from masthead.geometry import Floats
from masthead.messages import Scene

_MIN_STEP_NS = 50_000_000  # Two sensors' scenes can be a millisecond apart, and so short a step shows only noise.


class TurnRate:
    def __init__(self) -> None:
        self._epoch: int | None = None
        self._rotations: deque[tuple[int, Floats]] = deque()  # Each is a stamp, and world_from_body then.

    def update(self, scene: Scene) -> Floats | None:
        """The mean angular velocity (3,) in body, in rad/s, since an earlier scene. None until there is one."""
        rotations, rotation = self._rotations, scene.own_ship.world_from_body.rotation
        if scene.epoch != self._epoch or (rotations and scene.stamp_ns < rotations[-1][0]):
            self.reset()
        self._epoch = scene.epoch
        if not rotations or scene.stamp_ns > rotations[-1][0]:
            rotations.append((scene.stamp_ns, rotation))
        while len(rotations) > 1 and scene.stamp_ns - rotations[1][0] >= _MIN_STEP_NS:
            rotations.popleft()
        earlier_ns, earlier = rotations[0]
        if (step_ns := scene.stamp_ns - earlier_ns) < _MIN_STEP_NS:
            return None
        rates_radps: Floats = Rotation.from_matrix(earlier.T @ rotation).as_rotvec() / (step_ns * 1e-9)
        return rates_radps

    def reset(self) -> None:
        """For when the heading is lost, since the next one may be measured from another direction."""
        self._rotations.clear()
