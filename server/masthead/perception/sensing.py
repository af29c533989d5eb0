"""The sensors' half of the pipeline: which stage of each sensor waits for which."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from masthead.engines.detector import Detector
from masthead.messages import CameraImage, Frame, Horizon, InputError, Rig, Sample, SensorKind
from masthead.perception.camera import (
    Band,
    CameraOutput,
    CameraStage,
    Pitch,
    View,
    decode_image,
    find_horizon,
    horizon_bands,
)
from masthead.perception.checks import VisibilityCheck
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import Coverage
from masthead.perception.lidar import LidarStage
from masthead.perception.measurements import Measurements, SensorOutput
from masthead.perception.ownship import Motion, WorldChange
from masthead.perception.radar import ContactStage, RadarStage
from masthead.perception.stages import Runner, Stage, StageName, Task, results

_MAX_UNSEEN_CHANGES = 100  # of world, between two scans of one LiDAR

Decoding = Mapping[CameraImage, Task[CameraImage | InputError]]


@dataclass(frozen=True, eq=False)
class Sensed:
    """What the sensors' stages made of one frame."""

    outputs: list[SensorOutput]
    cameras: list[CameraOutput]

    @property
    def measurements(self) -> list[Measurements]:
        return [output.measurements for output in self.outputs]

    @property
    def coverage(self) -> list[Coverage]:
        return [output.coverage for output in self.outputs if output.coverage]


@dataclass(frozen=True, eq=False)
class Pictures:
    """One frame's images, decoded."""

    images: tuple[CameraImage, ...]
    views: list[View]
    refused: dict[Sample, InputError]
    """The images that could not be decoded."""


class SensorStages:
    """Holds each sensor's stages, and what they hand on from one frame to the next."""

    def __init__(self, rig: Rig, config: PerceptionConfig, detector: Detector | None) -> None:
        lidars, radars, contacts, cameras = map(
            rig.of_kind, (SensorKind.LIDAR, SensorKind.RADAR, SensorKind.CONTACTS, SensorKind.CAMERA)
        )
        self._rig = rig
        self._bands: list[Band] = []
        self._pitches: dict[str, Pitch | None] = {}
        self._unseen_changes: dict[str, deque[WorldChange | None]] = {
            name: deque(maxlen=_MAX_UNSEEN_CHANGES) for name in lidars
        }
        vision = {name: CameraStage(sensor, config, detector) for name, sensor in cameras.items() if detector}
        self._lidars = Stage.per_sensor(StageName.LIDAR, lidars, lambda name: LidarStage(name, rig, config).measure)
        self._visibility = Stage.per_sensor(StageName.CHECKS, lidars, lambda name: VisibilityCheck(lidars[name]).check)
        self._radars = Stage.per_sensor(StageName.RADAR, radars, lambda name: RadarStage(name, rig).measure)
        self._contacts = Stage.per_sensor(StageName.RADAR, contacts, lambda name: ContactStage(contacts[name]).measure)
        self._decoders = Stage.per_sensor(StageName.IMAGES, cameras, lambda _: decode_image)
        self._horizons = Stage.per_sensor(StageName.CAMERA, cameras, lambda _: find_horizon)
        self._networks = Stage.per_sensor(StageName.NETWORK, vision, lambda name: vision[name].infer)
        self._cameras = Stage.per_sensor(StageName.VISION, vision, lambda name: vision[name].measure)

    def note_change(self, change: WorldChange | None) -> None:
        """Keeps a change of world for each LiDAR's next check. None is a change that is not known."""
        for changes in self._unseen_changes.values():
            changes.append(change)

    def decode(self, frame: Frame, runner: Runner) -> Decoding:
        return {image: runner.start(self._decoders[image.sensor], image) for image in frame.images}

    def pictures(self, decoding: Decoding, motion: Motion) -> Pictures:
        """Waits for the decoders."""
        decoded = {image: task.result() for image, task in decoding.items()}
        images = tuple(image for image in decoded.values() if isinstance(image, CameraImage))
        views = [View.of(i, self._rig.sensors[i.sensor], motion, self._pitches.get(i.sensor)) for i in images]
        return Pictures(images, views, {i: error for i, error in decoded.items() if isinstance(error, InputError)})

    def measure(
        self, frame: Frame, decoding: Decoding, motion: Motion, runner: Runner
    ) -> tuple[Sensed, Pictures | None]:
        """Runs each sensor's stages. With no model nothing here needs an image, so it gives no pictures.

        The LiDARs use the last frame's horizons, so they never wait for a camera.
        """
        start = runner.start
        scanning = [start(self._lidars[scan.sensor], scan, motion, self._bands) for scan in frame.lidar_scans]
        radars = results(start(self._radars[scan.sensor], scan, motion) for scan in frame.radar_scans)
        contacts = results(start(self._contacts[scan.sensor], scan, motion) for scan in frame.contact_scans)
        pictures = self.pictures(decoding, motion) if self._networks else None
        networks = [start(self._networks[view.sensor], view, radars) for view in (pictures.views if pictures else ())]

        lidars = results(scanning)
        checks = [self._check(lidar, motion, runner) for lidar in lidars]
        ranging = lidars + radars + contacts
        cameras = results(start(self._cameras[each.view.sensor], each, ranging) for each in results(networks))
        self._pitches |= {camera.sensor: camera.pitch for camera in cameras}
        # A LiDAR whose check fails gives no coverage.
        lidars = [check.result() or replace(lidar, coverage=None) for lidar, check in zip(lidars, checks, strict=True)]
        return Sensed([*lidars, *radars, *contacts, *cameras], cameras), pictures

    def find_horizons(self, views: list[View], runner: Runner) -> tuple[Horizon, ...]:
        tasks = {view: runner.start(self._horizons[view.sensor], view) for view in views}
        horizons = {view: horizon for view, task in tasks.items() if (horizon := task.result())}
        self._bands = horizon_bands(horizons)
        return tuple(horizons.values())

    def _check(self, lidar: SensorOutput, motion: Motion, runner: Runner) -> Task[SensorOutput]:
        """Cuts the LiDAR's coverage to what it is shown to see."""
        changes, is_anchored = self._unseen_changes[lidar.sensor], motion.own_ship.position_valid
        task = runner.start(self._visibility[lidar.sensor], lidar, list(changes), is_anchored=is_anchored)
        changes.clear()
        return task
