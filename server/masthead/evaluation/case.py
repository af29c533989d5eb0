"""One frame with its ground truth, prepared for any clusterer."""

from dataclasses import dataclass, field, replace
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
"""The source of a mirror image, which does not change the score of the object that it is clustered with."""


@dataclass(frozen=True, eq=False)
class Case:
    rig: Rig
    frame: Frame
    """A frame with one LiDAR scan."""
    sources: Ints
    """For each return, an index into `centers_m`, or UNLABELLED or IGNORED."""
    centers_m: Floats
    """The objects' centres (k, 2) in world. NaN for a shore, which has no centre."""
    conditions: frozenset[str]
    complete: bool
    """Whether every object is labelled, so that a detection on none of them is a false positive."""
    small: frozenset[int] = field(default=frozenset(), kw_only=True)
    """The small objects that stand clear of every large one."""

    def water_under_m2(self, outline_m: Floats) -> float:
        """The area of open water under an outline in world. 0 if that is not known."""
        return 0.0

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
        """The scan after water removal."""
        return self.stage.prepare(self.admitted.lidar_scans[0], self.motion)

    @cached_property
    def bands(self) -> list[Band]:
        views = [View.of(image, self.rig.sensors[image.sensor], self.motion) for image in self.admitted.images]
        return horizon_bands({view: find_horizon(view) for view in views})


def admit_alone(rig: Rig, frame: Frame) -> Frame:
    """Passes a frame through a new ingest and decodes its images. Raises MastheadError if a sample is refused."""
    admitted = Ingest(rig, Source.SIMULATION).admit(frame)
    assert isinstance(admitted, Admitted)  # A first frame is never dropped.
    images = [decode_image(image) for image in admitted.frame.images]
    for error in (*admitted.refused.values(), *images):
        if isinstance(error, InputError):
            raise MastheadError(f"a sample was refused: {error}")
    return replace(admitted.frame, images=tuple(image for image in images if not isinstance(image, InputError)))


def both_stages(case: Case) -> Ints:
    """Clusters a case with both stages, as the daemon does."""
    return case.stage.cluster(case.prepared, case.bands)[0]
