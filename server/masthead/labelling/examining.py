"""Replays a recording with the ranging sensors alone, and compares the network's view of each image with theirs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.engines.model import Model
from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Bytes, Flags, Floats
from masthead.labelling.evidence import NOT_WATER, OWN_BOAT, WATER, Box, Evidence
from masthead.labelling.labels import best_overlaps, is_on_open_water
from masthead.labelling.map_water import project_water
from masthead.labelling.track_boxes import TrackBoxes
from masthead.messages import Rig, Scene, SensorKind, Source, Status
from masthead.perception import InlineRunner, PerceptionConfig
from masthead.perception.camera import View
from masthead.perception.camera.boxes import find_boxes
from masthead.perception.camera.maps import own_boat_mask
from masthead.perception.camera.own_boat import OwnBoatFinder
from masthead.perception.camera.plausibility import rescore
from masthead.perception.camera.stage import MAX_SKEW_S, is_blank, radar_in_view
from masthead.perception.measurements import Measurements, SensorOutput
from masthead.perception.tracking import TrackerInput
from masthead.recordings import RecordedFrame
from masthead.server.ingest import Dropped
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Epoch, Session

_EVERY_S = 0.9  # about a second, with room for a camera's jitter
_SETTLING_S = 2.0  # Tracks take this long to confirm and to learn their speed.
_MATCHING_IOU = 0.3
_WATER_WEIGHT = 20.0  # A twentieth of the known pixels wrong counts as much as one missed object.


@dataclass(frozen=True, eq=False)
class Examined:
    camera: str
    stamp_ns: int
    elapsed_s: float
    """From the recording's beginning, without its pauses."""
    progress: float
    place_m: Floats
    yaw_rad: float
    rgb: Bytes
    evidence: Evidence
    water: Bytes
    disagreement: float
    """About how many things the network has missed or invented."""


def examine(takes: Iterable[RecordedFrame], model: Model, config: PerceptionConfig) -> Iterator[Examined]:
    """Yields about one image a second from each camera, where the ranging sensors can judge it."""
    session, voyage, elapsed_s = None, None, 0.0
    finders: dict[str, OwnBoatFinder] = {}
    for take in takes:
        if session is None or (take.rig is not session.rig and take.rig != session.rig):
            session, finders = Session(take.rig, Toolkit(config), Source.REPLAY), {}
        if isinstance(admitted := session.ingest.admit(take.frame), Dropped):
            continue
        epoch = session.epoch_of(admitted)
        output = epoch.perceive(admitted, InlineRunner())
        if (step := output.tracker_input) is None:
            continue
        if voyage is None or voyage.epoch is not epoch:
            voyage = _Voyage(epoch, take.rig, step.motion.time_s)
        elapsed_s += voyage.update(output.scene, step)
        for image in output.images:
            sensor = take.rig.sensors[image.sensor]
            view = View.of(image, sensor, step.motion)
            if sensor.position_m is None or not voyage.can_judge(view) or is_blank(view):
                continue
            voyage.examined_s[view.sensor] = view.time_s
            found = model.detect(view.rgb, radar_in_view(view, voyage.radars()))
            own_boat = finders.setdefault(view.sensor, OwnBoatFinder()).update(view, found.water)
            own_boat |= np.isnan(own_boat_mask(sensor.bow_mask, own_boat.shape))
            evidence, water = voyage.evidence(view, found, model, own_boat)
            yield Examined(
                view.sensor,
                image.stamp_ns,
                elapsed_s,
                take.progress,
                view.world_from_camera.translation_m[:2],
                view.azimuth_rad,
                view.rgb,
                evidence,
                water,
                _disagreement(evidence, water, found),
            )


class _Voyage:
    """What the ranging sensors know now, within one epoch."""

    def __init__(self, epoch: Epoch, rig: Rig, time_s: float) -> None:
        self.epoch = epoch
        self.examined_s: dict[str, float] = {}
        self._radars, self._ranging = rig.of_kind(SensorKind.RADAR), rig.of_kind(SensorKind.RADAR, SensorKind.LIDAR)
        self._began_s = self._time_s = time_s
        self._scene, self._tracks = Scene(), TrackBoxes()
        self._scans: dict[str, Measurements] = {}

    def update(self, scene: Scene, step: TrackerInput) -> float:
        """Returns the time that has passed."""
        passed_s, self._time_s, self._scene = step.motion.time_s - self._time_s, step.motion.time_s, scene
        self._tracks.update(scene, step)
        self._scans |= {scan.viewpoint.sensor: scan for scan in step.measurements}
        return passed_s

    def can_judge(self, view: View) -> bool:
        is_due = view.time_s - self.examined_s.get(view.sensor, -math.inf) > _EVERY_S
        is_known = self._scene.own_ship.attitude_valid and self._scene.status is not Status.BLIND
        is_settled = view.time_s - self._began_s > _SETTLING_S
        times_s = (scan.viewpoint.time_s for name, scan in self._scans.items() if name in self._ranging)
        is_ranged = any(abs(time_s - view.time_s) <= MAX_SKEW_S for time_s in times_s)
        return is_due and is_known and is_settled and is_ranged

    def radars(self) -> list[SensorOutput]:
        return [SensorOutput(scan, None) for name, scan in self._scans.items() if name in self._radars]

    def evidence(self, view: View, found: NetworkOutput, model: Model, own_boat: Flags) -> tuple[Evidence, Bytes]:
        measured, rough = self._tracks.boxes(view)
        seen_water = np.where(own_boat, np.float32("nan"), found.water)
        boxes = find_boxes(view, found, seen_water)
        found = rescore(view, found, seen_water, boxes, model.classes, has_height=True)
        detected = (
            Box(label=model.classes[found.classes[k]], corners=found.boxes[k].tolist(), confidence=found.existence[k])
            for k in boxes.index
        )
        evidence = Evidence(
            measured=tuple(measured),
            rough=tuple(rough),
            detected=tuple(detected),
            licence=model.bundle.manifest.licence,
        )
        water = project_water(view, self._scene.grid, self._tracks.returns_m(view.time_s))
        water[cv2.resize(own_boat.view(np.uint8), water.shape[::-1]) > 0] = OWN_BOAT
        return evidence, water


def _disagreement(evidence: Evidence, water: Bytes, found: NetworkOutput) -> float:
    tracks, detected = (*evidence.measured, *evidence.rough), evidence.detected
    missed = sum(1 - (box.confidence if box else 0) for box in best_overlaps(tracks, detected, _MATCHING_IOU))
    invented = sum(box.confidence for box in detected if is_on_open_water(box, water))
    called_water = cv2.resize(found.water, water.shape[::-1]) > 0.5
    wrong = np.where(called_water, water == NOT_WATER, water == WATER)[np.isin(water, (NOT_WATER, WATER))]
    return missed + invented + _WATER_WEIGHT * int(wrong.sum()) / max(wrong.size, 1)
