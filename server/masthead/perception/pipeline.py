"""The whole of perception: one admitted frame in, one scene out."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from masthead.engines.detector import Detector
from masthead.engines.ran import Rans
from masthead.messages import (
    LOOKOUT_KINDS,
    CameraImage,
    Frame,
    Grid,
    InputError,
    LatLon,
    Rig,
    Sample,
    Scene,
    Status,
)
from masthead.perception.checks import HealthMonitor, Odometer, SensorTiming, with_remarks
from masthead.perception.config import USUAL_VALID_FOR_S, PerceptionConfig
from masthead.perception.fusion import fuse, image_boxes, image_contours, report_detections
from masthead.perception.ownship import Navigator, Odometry, WorldFrame
from masthead.perception.sensing import SensorStages
from masthead.perception.stages import Finished, Runner, Stage, StageName
from masthead.perception.tracking import Tracker, TrackerInput
from masthead.perception.world import GridMaker, MapInput, WorldMap, relearning_s


@dataclass(frozen=True, eq=False)
class PipelineOutput:
    scene: Scene
    images: tuple[CameraImage, ...] = ()
    """The frame's images, decoded."""
    refused: Mapping[Sample, InputError] = field(default_factory=dict)
    """The images that could not be decoded."""
    tracker_input: TrackerInput | None = None
    """For training and comparing trackers."""
    origin: LatLon | None = None
    """World's origin after this frame. The scene has it only while the position is valid."""


class Pipeline:
    """Holds all state for one rig and one epoch.

    `origin` is that of an earlier epoch's world, to keep. `valid_for_s` is how long a planner may steer by a scene.
    """

    def __init__(
        self,
        rig: Rig,
        config: PerceptionConfig,
        detector: Detector | None = None,
        rans: Rans | None = None,
        origin: LatLon | None = None,
        valid_for_s: float = USUAL_VALID_FOR_S,
    ) -> None:
        # These outlive the reset of any stage.
        self.world = world = WorldFrame(origin)
        self._odometry: Odometry | None = None
        self._health = HealthMonitor(rig)
        self._lookouts = rig.of_kind(*LOOKOUT_KINDS)
        self._grid_whole_from_s = -math.inf
        # A new tracker goes on from the IDs that were published, so that how far a failed one got changes nothing.
        self._last_track_id = 0

        def new_tracker() -> Tracker:
            return Tracker(rans, config, itertools.count(self._last_track_id + 1), rig)

        self._own_ship = Stage(
            StageName.OWN_SHIP, lambda: Navigator(rig, world.origin, world.last_motion).update, essential=True
        )
        self._sensors = SensorStages(rig, config, detector)
        self._odometer = Stage(StageName.CHECKS, lambda: Odometer().update)
        self._fusion = Stage(StageName.FUSION, lambda: fuse, essential=True)
        self._boxes = Stage(StageName.CAMERA, lambda: image_boxes)
        self._contours = Stage(StageName.CONTOURS, lambda: image_contours, best_effort=True)
        self._tracker = Stage(StageName.TRACKING, lambda: new_tracker().step, essential=True)
        self._map = Stage(StageName.MAP, lambda: WorldMap(rig, config).update, essential=True)
        self._grid = Stage(StageName.GRID, lambda: GridMaker(valid_for_s).make, essential=True)

    def step(self, frame: Frame, timing: Mapping[str, SensorTiming], runner: Runner) -> PipelineOutput:
        """`frame` and `timing` come from ingest. A stage that fails costs only what it would have made.

        Two frames may be in here at once. The runner's two calls keep the later one to the sensors' stages.
        """
        decoding = self._sensors.decode(frame, runner)

        # Own ship. Nothing can be placed in world without it.
        motion, self._odometry = runner.start(self._own_ship, frame, self._odometry).result(), None
        if motion is None or frame.after_gap:
            self.world.note_gap()
        if motion is None:
            for task in decoding.values():
                task.result()  # The next frame must find the decoders free.
            _, health = self._health.check(frame, timing, (), {}, {}, runner.failures)
            scene = Scene(frame.stamp_ns, Status.BLIND, sensors=health, failures=tuple(runner.failures))
            return PipelineOutput(scene, origin=self.world.origin)
        waiting, last = self.world.is_waiting(motion), self.world.last_motion or motion
        change = None if waiting else self.world.advance(motion)
        if waiting or (last.own_ship.position_valid and last.own_ship.velocity_mps is None):
            self._sensors.note_change(None)
        elif change:
            self._sensors.note_change(change)

        # Sensors, the check of each against the world, and fusion.
        sensed, pictures = self._sensors.measure(frame, decoding, motion, runner)
        fused = runner.start(self._fusion, sensed.measurements).result()

        # Tracks. They are set aside while their place in world is unknown. If fusion failed, no sensor missed them.
        runner.wait_for_earlier_frame()
        periods_s = {name: timing[name].period_s for name in self._lookouts}
        objects, searched = (fused.objects, sensed.coverage) if fused else ([], [])
        tracker_input = TrackerInput(motion, change, objects, sensed.measurements, searched, periods_s)
        tracking = Finished(None) if waiting else runner.start(self._tracker, tracker_input)

        # What the tracker does not need is done beside it.
        mapping = runner.start(self._map, MapInput(motion, change, sensed.measurements, sensed.coverage, periods_s))
        odometry = runner.start(self._odometer, motion, sensed.measurements, same_world=not (waiting or change))
        pictures = pictures or self._sensors.pictures(decoding, motion)
        horizons, self._odometry = self._sensors.find_horizons(pictures.views, runner), odometry.result()
        status, health = self._health.check(
            frame, timing, sensed.outputs, motion.findings, pictures.refused, runner.failures
        )
        runner.let_next_frame_start()
        boxes = runner.start(self._boxes, objects, pictures.views).result() if pictures.views else None
        contours = runner.start(self._contours, objects, boxes, pictures.views) if boxes else Finished(None)

        # The grid.
        if tracked := tracking.result():
            ids = [*tracked.track_ids.values(), *(track.id for track in tracked.tracks)]
            self._last_track_id = max(self._last_track_id, *ids, 0)
        grid_is_whole = motion.time_s >= self._grid_whole_from_s
        tracks, blind = tracked.wary_tracks if tracked else None, status is Status.BLIND or not grid_is_whole
        hulls_m = tracked.doubtful_hulls_m if tracked else []
        updated = mapping.result()
        drawing = runner.start(self._grid, updated, tracks, hulls_m, blind=blind) if updated else Finished(None)

        # The scene to publish. Its detections are described while the grid is made.
        track_ids = tracked.track_ids if tracked else {}
        detections = report_detections(fused, boxes, contours.result(), track_ids, motion) if fused else ()
        if (mapped := drawing.result()) is None:  # The obstacles are forgotten, until each sensor has looked again.
            self._map.reset()
            self._grid.reset()
            self._grid_whole_from_s = motion.time_s + relearning_s(periods_s.values())
        is_whole = grid_is_whole and not waiting and not runner.failures
        scene = Scene(
            stamp_ns=frame.stamp_ns,
            status=Status.DEGRADED if status is Status.OK and not is_whole else status,
            own_ship=motion.own_ship,
            sensors=with_remarks(health, mapped.limits) if mapped else health,
            detections=detections,
            tracks=tracked.tracks if tracked else (),
            grid=mapped.grid if mapped else Grid(),
            water_masks=tuple(camera.water_mask for camera in sensed.cameras if camera.water_mask),
            depth_maps=tuple(camera.depth_map for camera in sensed.cameras if camera.depth_map),
            horizons=horizons,
            failures=tuple(runner.failures),
        )
        return PipelineOutput(scene, pictures.images, pictures.refused, tracker_input, motion.origin)
