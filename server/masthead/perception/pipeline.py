"""The whole of perception: one frame in, one scene out."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial

from masthead.engines.detector import Detector
from masthead.engines.ran import Rans
from masthead.messages import (
    CameraImage,
    ContactScan,
    Fault,
    Frame,
    Grid,
    LidarScan,
    RadarScan,
    Rig,
    Scene,
    SensorKind,
    Status,
    Track,
)
from masthead.perception.config import PerceptionConfig
from masthead.perception.fusion import FusedObject, bearing_detections, fuse
from masthead.perception.grid import GridMapper
from masthead.perception.health import HealthMonitor
from masthead.perception.lidar import LidarStage, PreparedScan
from masthead.perception.look import Look
from masthead.perception.ownship import Motion, Navigator, WorldChange
from masthead.perception.radar import RadarStage, look_at_contacts
from masthead.perception.stages import Stages, StageTimer
from masthead.perception.tracking import Round, Tracker, report_tracks
from masthead.perception.vision import Picture, Seen, VisionStage

Later = Callable[[], tuple[Frame, list[Fault]]]
"""Waits for the frame's images, where they are being decoded on another thread."""


class Pipeline:
    """Holds all state for one rig. To clear the state, make a new one."""

    def __init__(
        self, rig: Rig, config: PerceptionConfig | None = None, model: Detector | None = None, rans: Rans | None = None
    ) -> None:
        config = config or PerceptionConfig()
        self.rig = rig
        self.health = HealthMonitor(rig)
        self._stages = Stages(self.health)
        self._navigator = Navigator(rig)
        self._lidars = {name: LidarStage(name, rig, config) for name in rig.of_kind(SensorKind.LIDAR)}
        self._radars = {name: RadarStage(name, rig) for name in rig.of_kind(SensorKind.RADAR)}
        self._cameras = tuple(rig.of_kind(SensorKind.CAMERA))
        self._vision = VisionStage(rig, config, model, self.health)
        self.tracker = Tracker(self.health.period_s, rans, config.association)
        self._mapper = GridMapper(config, self.health.period_s)

    def step(
        self, frame: Frame, faults: Iterable[Fault] = (), timed: StageTimer = nullcontext, later: Later | None = None
    ) -> Scene:
        """`frame` has passed admission, and `faults` are what that took out of it."""
        each, attempt = partial(self._stages.each, timed), partial(self._stages.attempt, timed)
        self.health.failures.clear()
        self.health.note(frame, faults)
        with timed("own_ship"):
            motion, change = self._navigator.update(frame)

        radars = each("radar", self._look_by_radar, frame.radar_scans, motion)
        contacts = each("radar", self._look_at_contacts, frame.contact_scans, motion)
        scans = each("lidar", self._prepare, frame.lidar_scans, motion)
        images = attempt("images", partial(self._await_images, later), self._cameras) if later else frame.images
        pictures = each("camera", self._vision.start, images or (), motion, radars, timed)
        looks = each("lidar", self._cluster, scans, pictures) + radars + contacts  # while the network runs
        with timed("fusion"):
            seen = Seen(fuse(looks))
        mapper = attempt("grid", lambda: self._mapper.begin(motion, looks, same_world=not change))

        each("vision", self._vision.add, self._vision.wait(pictures), looks, seen)
        looks += seen.looks
        attempt("camera", lambda: seen.outline_in(pictures))
        tracks, track_ids = attempt("tracking", lambda: self._track(motion, change, seen.objects, looks)) or ((), {})
        status, sensors = self.health.report(frame.stamp_ns, looks)
        grid = mapper and attempt("grid", lambda: mapper.finish(motion, looks, tracks, blind=status is Status.BLIND))

        return Scene(
            stamp_ns=frame.stamp_ns,
            status=self._after_failures(status),
            own_ship=motion.own_ship,
            sensors=sensors,
            detections=(*seen.detections(track_ids), *bearing_detections(looks)),
            tracks=tracks,
            grid=grid or Grid(),
            water_masks=tuple(seen.water_masks),
            depth_maps=tuple(seen.depth_maps),
            horizons=tuple(picture.horizon for picture in pictures),
            failures=tuple(self.health.failures.values()),
        )

    def _await_images(self, later: Later) -> tuple[CameraImage, ...]:
        frame, faults = later()
        self.health.note(frame, faults)
        return frame.images

    def _prepare(self, scan: LidarScan, motion: Motion) -> PreparedScan:
        return self._lidars[scan.sensor].prepare(scan, motion)

    def _cluster(self, scan: PreparedScan, pictures: list[Picture]) -> Look:
        return self._lidars[scan.sensor].finish(scan, [picture.band for picture in pictures if picture.band])

    def _look_by_radar(self, scan: RadarScan, motion: Motion) -> Look:
        return self._radars[scan.sensor].look(scan, motion)

    def _look_at_contacts(self, scan: ContactScan, motion: Motion) -> Look | None:
        sensor = self.rig.sensors[scan.sensor]
        if sensor.north_referenced and not motion.north_up:
            self.health.distrust(scan.sensor, "its contacts are from north, and there is no heading")
            return None
        return look_at_contacts(scan, sensor, motion)

    def _track(
        self, motion: Motion, change: WorldChange | None, objects: list[FusedObject], looks: list[Look]
    ) -> tuple[tuple[Track, ...], dict[FusedObject, int]]:
        track_ids = self.tracker.step(Round(motion.time_s, objects, looks, change, motion.own_ship.velocity_mps))
        return report_tracks(self.tracker.targets, motion.time_s, motion.own_ship, motion.north_up), track_ids

    def _after_failures(self, status: Status) -> Status:
        """State that was half updated is not to be trusted."""
        if "tracking" in self.health.failures:
            self.tracker.forget()
        if "grid" in self.health.failures:
            self._mapper.forget()
        return Status.DEGRADED if self.health.failures and status is Status.OK else status
