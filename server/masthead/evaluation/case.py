"""One frame with its truth, made ready for any clusterer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from masthead.geometry import Floats, Ints
from masthead.messages import Frame, Rig
from masthead.perception import PerceptionConfig
from masthead.perception.camera import Band, View, find_horizon, horizon_bands
from masthead.perception.lidar.stage import LidarStage, PreparedScan
from masthead.perception.ownship import Motion, Navigator

UNLABELLED = -1
"""The source of a return that is from no object: water, rain, or a wall that nobody labelled."""
IGNORED = -2
"""The source of a mirror image, which neither helps nor harms the object that it is clustered with."""


@dataclass(frozen=True, eq=False)
class Case:
    rig: Rig
    frame: Frame
    """With one LiDAR scan, and its images decoded."""
    sources: Ints
    """For each return, an index into `centers_m`, or UNLABELLED or IGNORED."""
    centers_m: Floats
    """(k, 2) in world. NaN for a shore, which has no centre to find."""
    conditions: frozenset[str]
    complete: bool
    """Every object is labelled, so a detection on none of them is false."""

    @cached_property
    def motion(self) -> Motion:
        return Navigator(self.rig).update(self.frame)[0]

    @cached_property
    def stage(self) -> LidarStage:
        return LidarStage(self.frame.lidar_scans[0].sensor, self.rig, PerceptionConfig())

    @cached_property
    def prepared(self) -> PreparedScan:
        """After water removal."""
        return self.stage.prepare(self.frame.lidar_scans[0], self.motion)

    @cached_property
    def bands(self) -> list[Band]:
        views = [View.of(image, self.rig.sensors[image.sensor], self.motion) for image in self.frame.images]
        return horizon_bands(views, map(find_horizon, views))


Clustering = Callable[[Case], Ints]
"""Gives a label from 0, or -1, to each of a case's prepared returns."""


def both_stages(case: Case) -> Ints:
    """Just as the daemon does."""
    return case.stage.cluster(case.prepared, case.bands)[0]
