"""The whole of perception: one frame in, one scene out."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from masthead.engines.ran import Rans
from masthead.engines.seeing import Seer
from masthead.messages import Fault, Frame, Rig, Scene, SensorKind, Status
from masthead.perception.camera import View, find_horizon, horizon_bands, image_boxes, image_contours
from masthead.perception.config import PerceptionConfig
from masthead.perception.fusion import bearing_detections, fuse
from masthead.perception.grid import GridMapper
from masthead.perception.health import HealthMonitor
from masthead.perception.lidar import LidarStage
from masthead.perception.look import Look
from masthead.perception.ownship import Motion, Navigator
from masthead.perception.radar import RadarStage, look_at_contacts
from masthead.perception.tracking import Round, Tracker, report_tracks
from masthead.perception.vision import VisionStage

StageTimer = Callable[[str], AbstractContextManager[object]]


class Pipeline:
    """Holds all state for one rig. To clear the state, make a new one."""

    def __init__(
        self, rig: Rig, config: PerceptionConfig | None = None, model: Seer | None = None, rans: Rans | None = None
    ) -> None:
        config = config or PerceptionConfig()
        self.rig = rig
        self._health = HealthMonitor(rig)
        self._navigator = Navigator(rig)
        self._lidars = {name: LidarStage(name, rig, config) for name in rig.of_kind(SensorKind.LIDAR)}
        self._radars = {name: RadarStage(name, rig) for name in rig.of_kind(SensorKind.RADAR)}
        self._vision = VisionStage(rig, config, model, self._health)
        self.tracker = Tracker(self._health.period_s, rans, config.association)
        self._mapper = GridMapper(config, self._health.period_s)

    def step(self, frame: Frame, faults: Iterable[Fault] = (), timed: StageTimer = nullcontext) -> Scene:
        """`frame` has passed admission; `faults` are what admission took out of it."""
        self._health.note(frame, faults)
        with timed("own_ship"):
            motion, world_change = self._navigator.update(frame)
        with timed("radar"):
            radars = [self._radars[scan.sensor].look(scan, motion) for scan in frame.radar_scans]
            contacts = self._look_at_contacts(frame, motion)
        with timed("camera"):
            views = [View.of(image, self.rig.sensors[image.sensor], motion) for image in frame.images]
            started = self._vision.start(views, radars, timed)  # the network runs beside the LiDAR's stage
            horizons = tuple(map(find_horizon, views))
            bands = horizon_bands(views, horizons)
        with timed("lidar"):
            looks = [self._lidars[scan.sensor].look(scan, motion, bands) for scan in frame.lidar_scans]
        with timed("fusion"):
            looks += radars + contacts
            objects = fuse(looks)
        sightings = self._vision.wait(started)
        with timed("vision"):
            seen = self._vision.finish(sightings, looks, objects)
            objects, looks = seen.objects, looks + seen.looks
        with timed("camera"):
            boxes = image_boxes(objects, views)
            contours = image_contours(objects, boxes, views)
        with timed("tracking"):
            track_ids = self.tracker.step(
                Round(motion.time_s, objects, looks, world_change, motion.own_ship.velocity_mps)
            )
            tracks = report_tracks(self.tracker.targets, motion.time_s, motion.own_ship, motion.north_up)
        status, sensors = self._health.report(frame.stamp_ns, looks)
        with timed("grid"):
            grid = self._mapper.update(motion, looks, tracks, same_world=not world_change, blind=status is Status.BLIND)
        detections = [o.detection(b, c, track_ids.get(o, 0)) for o, b, c in zip(objects, boxes, contours, strict=True)]
        return Scene(
            stamp_ns=frame.stamp_ns,
            status=status,
            own_ship=motion.own_ship,
            sensors=sensors,
            detections=(*detections, *seen.unranged, *bearing_detections(looks)),
            tracks=tracks,
            grid=grid,
            water_masks=tuple(seen.water_masks),
            depth_maps=tuple(seen.depth_maps),
            horizons=horizons,
        )

    def _look_at_contacts(self, frame: Frame, motion: Motion) -> list[Look]:
        looks = []
        for scan in frame.contact_scans:
            sensor = self.rig.sensors[scan.sensor]
            if sensor.north_referenced and not motion.north_up:
                self._health.distrust(scan.sensor, "its contacts are from north, and there is no heading")
            else:
                looks.append(look_at_contacts(scan, sensor, motion))
        return looks
