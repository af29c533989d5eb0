"""One frame with its truth, made ready for any clusterer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from masthead.geometry import Floats, Ints
from masthead.messages import Frame, InputError, MastheadError, Rig, Source
from masthead.perception import PerceptionConfig
from masthead.perception.camera import Band, View, decode_image, find_horizon, horizon_bands
from masthead.perception.lidar.stage import LidarStage, PreparedScan
from masthead.perception.ownship import Motion, Navigator
from masthead.server.ingest import Admitted, Ingest

UNLABELLED = -1
"""The source of a return that is from no object: water, rain, or a wall that nobody labelled."""
IGNORED = -2
"""The source of a mirror image, which neither helps nor harms the object that it is clustered with."""


@dataclass(frozen=True, eq=False)
class Case:
    rig: Rig
    frame: Frame
    """With one LiDAR scan."""
    sources: Ints
    """For each return, an index into `centers_m`, or UNLABELLED or IGNORED."""
    centers_m: Floats
    """(k, 2) in world. NaN for a shore, which has no centre to find."""
    conditions: frozenset[str]
    complete: bool
    """Every object is labelled, so a detection on none of them is false."""

    @cached_property
    def admitted(self) -> Frame:
        """The frame as the daemon's stages would get it."""
        return admit_alone(self.rig, self.frame)

    @cached_property
    def motion(self) -> Motion:
        return Navigator(self.rig).update(self.admitted)

    @cached_property
    def stage(self) -> LidarStage:
        return LidarStage(self.frame.lidar_scans[0].sensor, self.rig, PerceptionConfig())

    @cached_property
    def prepared(self) -> PreparedScan:
        """After water removal."""
        return self.stage.prepare(self.admitted.lidar_scans[0], self.motion)

    @cached_property
    def bands(self) -> list[Band]:
        views = [View.of(image, self.rig.sensors[image.sensor], self.motion) for image in self.admitted.images]
        return horizon_bands({view: find_horizon(view) for view in views})


def admit_alone(rig: Rig, frame: Frame) -> Frame:
    """A frame with none before it, after ingest and with its images decoded. Raises MastheadError if any is refused."""
    admitted = Ingest(rig, Source.SIMULATION).admit(frame)
    assert isinstance(admitted, Admitted)  # A first frame is never dropped.
    images = [decode_image(image) for image in admitted.frame.images]
    for error in (*admitted.refused.values(), *images):
        if isinstance(error, InputError):
            raise MastheadError(f"a sample was refused: {error}")
    return replace(admitted.frame, images=tuple(image for image in images if not isinstance(image, InputError)))


Clustering = Callable[[Case], Ints]
"""Gives a label from 0, or -1, to each of a case's prepared returns."""


def both_stages(case: Case) -> Ints:
    """Just as the daemon does."""
    return case.stage.cluster(case.prepared, case.bands)[0]
