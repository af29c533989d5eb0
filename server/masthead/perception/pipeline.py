"""The whole of perception: one admitted frame in, one scene out."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from masthead.engines.detector import Detector
from masthead.engines.ran import Rans
from masthead.messages import CameraImage, Frame, Grid, InputError, LatLon, Rig, Sample, Scene, SensorKind, Status
from masthead.perception.camera import Band, CameraStage, View, decode_image, find_horizon, horizon_bands
from masthead.perception.checks import HealthMonitor, SensorTiming
from masthead.perception.config import PerceptionConfig
from masthead.perception.fusion import FusedObjects, fuse, outline_in_images, report_detections
from masthead.perception.grid import GridMapper
from masthead.perception.lidar import LidarStage
from masthead.perception.ownship import Navigator, WorldFrame
from masthead.perception.radar import ContactStage, RadarStage
from masthead.perception.stages import Runner, Stage, StageName, results
from masthead.perception.tracking import Tracker, TrackerInput, TrackerOutput


@dataclass(frozen=True, eq=False)
class PipelineOutput:
    scene: Scene
    images: tuple[CameraImage, ...] = ()
    """The frame's images, decoded."""
    refused: Mapping[Sample, InputError] = field(default_factory=dict)
    """The images that could not be decoded."""
    tracker_input: TrackerInput | None = None
    """For training and comparing trackers."""


class Pipeline:
    """Holds all state for one rig and one epoch. `origin` is that of an earlier epoch's world, to keep."""

    def __init__(
        self,
        rig: Rig,
        config: PerceptionConfig,
        detector: Detector | None = None,
        rans: Rans | None = None,
        origin: LatLon | None = None,
    ) -> None:
        # These outlive the reset of any stage.
        self.world = world = WorldFrame(origin)
        self._bands: list[Band] = []
        self._health = HealthMonitor(rig)
        self._sensors = rig.sensors
        track_ids = itertools.count(1)

        lidars, radars, contacts, cameras = map(
            rig.of_kind, (SensorKind.LIDAR, SensorKind.RADAR, SensorKind.CONTACTS, SensorKind.CAMERA)
        )
        vision = {name: CameraStage(sensor, config, detector) for name, sensor in cameras.items() if detector}
        self._own_ship = Stage(
            StageName.OWN_SHIP, lambda: Navigator(rig, world.origin, world.last_motion).update, essential=True
        )
        self._lidars = Stage.per_sensor(StageName.LIDAR, lidars, lambda name: LidarStage(name, rig, config).measure)
        self._radars = Stage.per_sensor(StageName.RADAR, radars, lambda name: RadarStage(name, rig).measure)
        self._contacts = Stage.per_sensor(StageName.RADAR, contacts, lambda name: ContactStage(contacts[name]).measure)
        self._decoders = Stage.per_sensor(StageName.IMAGES, cameras, lambda _: decode_image)
        self._horizons = Stage.per_sensor(StageName.CAMERA, cameras, lambda _: find_horizon)
        self._networks = Stage.per_sensor(StageName.NETWORK, vision, lambda name: vision[name].infer)
        self._cameras = Stage.per_sensor(StageName.VISION, vision, lambda name: vision[name].measure)
        self._fusion = Stage(StageName.FUSION, lambda: fuse, essential=True)
        self._outlines = Stage(StageName.CAMERA, lambda: outline_in_images)
        self._tracker = Stage(
            StageName.TRACKING, lambda: Tracker(rans, config.association, track_ids).step, essential=True
        )
        self._grid = Stage(StageName.GRID, lambda: GridMapper(config).update, essential=True)

    def step(self, frame: Frame, timing: Mapping[str, SensorTiming], runner: Runner) -> PipelineOutput:
        """`frame` and `timing` come from ingest. A stage that fails costs only what it would have made."""
        start, periods_s = runner.start, {name: sensor.period_s for name, sensor in timing.items()}
        decoding = {image: start(self._decoders[image.sensor], image) for image in frame.images}

        # Own ship. Nothing can be placed in world without it.
        motion = start(self._own_ship, frame).result()
        if motion is None:
            return self._blind(frame, timing, runner)
        change = self.world.advance(motion)

        # Sensors. The LiDARs use the last image's horizon, so that they never wait for a camera.
        radars = results(start(self._radars[scan.sensor], scan, motion) for scan in frame.radar_scans)
        contacts = results(start(self._contacts[scan.sensor], scan, motion) for scan in frame.contact_scans)
        lidars = [start(self._lidars[scan.sensor], scan, motion, self._bands) for scan in frame.lidar_scans]
        images = [image for image in results(decoding.values()) if isinstance(image, CameraImage)]
        views = [View.of(image, self._sensors[image.sensor], motion) for image in images]
        networks = [start(self._networks[view.sensor], view, radars) for view in views if self._networks]
        horizons = {view: horizon for view in views if (horizon := start(self._horizons[view.sensor], view).result())}
        ranging = results(lidars) + radars + contacts
        cameras = results(start(self._cameras[each.view.sensor], each, ranging) for each in results(networks))
        outputs = [*ranging, *cameras]
        self._bands = horizon_bands(horizons)

        # Check.
        refused: dict[Sample, InputError] = {
            image: error for image, task in decoding.items() if isinstance(error := task.result(), InputError)
        }
        status, sensors = self._health.check(frame, timing, outputs, refused, runner.failures)
        measurements = [output.measurements for output in outputs]
        coverage = [output.coverage for output in outputs if output.coverage]

        # Fusion. If it fails, the tracks coast: no sensor counts as having missed them.
        fused = start(self._fusion, measurements).result()
        fused, searched = (fused, coverage) if fused else (FusedObjects(), [])

        # World.
        tracker_input = TrackerInput(motion, change, fused.objects, measurements, searched, periods_s)
        tracked = start(self._tracker, tracker_input).result() or TrackerOutput()
        mapping = start(
            self._grid, motion, change, measurements, coverage, tracked.tracks, periods_s, blind=status is Status.BLIND
        )

        # The scene to publish. It is put together while the grid is made.
        outlines = start(self._outlines, fused.objects, views).result() if views else None
        detections = report_detections(fused, outlines or {}, tracked.track_ids, motion)
        grid = mapping.result() or Grid()
        scene = Scene(
            stamp_ns=frame.stamp_ns,
            status=Status.DEGRADED if runner.failures and status is Status.OK else status,
            own_ship=motion.own_ship,
            sensors=sensors,
            detections=detections,
            tracks=tracked.tracks,
            grid=grid,
            water_masks=tuple(camera.water_mask for camera in cameras if camera.water_mask),
            depth_maps=tuple(camera.depth_map for camera in cameras if camera.depth_map),
            horizons=tuple(horizons.values()),
            failures=tuple(runner.failures),
        )
        return PipelineOutput(scene, tuple(images), refused, tracker_input)

    def _blind(self, frame: Frame, timing: Mapping[str, SensorTiming], runner: Runner) -> PipelineOutput:
        _, sensors = self._health.check(frame, timing, (), {}, runner.failures)
        return PipelineOutput(Scene(frame.stamp_ns, Status.BLIND, sensors=sensors, failures=tuple(runner.failures)))
