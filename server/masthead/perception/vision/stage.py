"""Starts the network on a frame's images, and later makes objects, water and depth of its answers."""

from functools import partial
from typing import NamedTuple

import numpy as np

from masthead.engines.detector import Detector
from masthead.engines.errors import EngineError
from masthead.engines.inputs import returns_in_image
from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Floats
from masthead.messages import CameraImage, Rig, SensorKind
from masthead.perception.camera import Band, View, find_horizon
from masthead.perception.config import PerceptionConfig
from masthead.perception.health import HealthMonitor
from masthead.perception.look import Look
from masthead.perception.ownship import Motion
from masthead.perception.stages import StageTimer
from masthead.perception.vision.boxes import find_boxes, without_objects
from masthead.perception.vision.depth import Depth, measure_depth
from masthead.perception.vision.lifting import lift
from masthead.perception.vision.maps import depth_map, own_boat, water_mask
from masthead.perception.vision.marks import Nearness
from masthead.perception.vision.objects import recognize
from masthead.perception.vision.seen import Picture, Seen

_MIN_HEIGHT_M = 0.1
_MAX_SKEW_S = 0.25  # a scan further than this from the image shows things where they no longer are
_MIN_CONTRAST = 16  # grey levels, from the darkest of the image to the brightest


class Answer(NamedTuple):
    sensor: str
    view: View
    output: NetworkOutput


class VisionStage:
    """With no model it finds only the horizon."""

    def __init__(self, rig: Rig, config: PerceptionConfig, model: Detector | None, health: HealthMonitor) -> None:
        self._rig, self._config, self._model, self._health = rig, config, model, health

    def start(self, image: CameraImage, motion: Motion, radars: list[Look], timed: StageTimer) -> Picture:
        view = View.of(image, self._rig.sensors[image.sensor], motion)
        pending = partial(self._model.detect, view.rgb, radar_in_view(view, radars)) if self._model else None
        horizon = find_horizon(view)
        return Picture(view, horizon, Band.about(horizon, view) if len(horizon.points_px) >= 2 else None, pending)

    def wait(self, pictures: list[Picture]) -> list[Answer]:
        answers = []
        for picture in pictures:
            try:
                if picture.pending:
                    answers.append(Answer(picture.view.sensor, picture.view, picture.pending()))
            except EngineError as error:
                self._health.fail("network", str(error), picture.view.sensor)
        return answers

    def add(self, answer: Answer, looks: list[Look], seen: Seen) -> None:
        assert self._model is not None
        _, view, output = answer
        looks = _about_then(view, looks)
        sensor = self._rig.sensors[view.sensor]
        water = without_objects(output.water, output) + own_boat(sensor.bow_mask, output.water.shape)
        boxes = find_boxes(view, output, water)
        blank, placed = _is_blank(view), sensor.position_m is not None and view.height_m >= _MIN_HEIGHT_M
        self._health.note_sight(view.sensor, "" if placed else "the rig gives no height, so it gives bearings only")
        if blank:
            self._health.distrust(view.sensor, "too dark, or covered, to see the water")
        else:
            seen.water_masks.append(water_mask(view, water))

        feet = Nearness(np.zeros(len(boxes.index)), np.ones(len(boxes.index)))
        looked: list[Look] = []
        if placed and not blank:
            depth = measure_depth(view, output, water, boxes, looks)
            feet = depth.correction.nearness[depth.feet]
            looked.append(self._look(view, depth, looks))
            seen.depth_maps.append(depth_map(view, output, water, boxes, depth))
        seen.objects, unranged = recognize(view, output, self._model.classes, boxes, feet, seen.objects)
        seen.unranged += unranged
        seen.looks += looked  # last, so that a stage that fails frees no water

    def _look(self, view: View, depth: Depth, looks: list[Look]) -> Look:
        radars = [look for look in looks if look.viewpoint.kind is SensorKind.RADAR]
        eye_m = view.world_from_camera.translation_m[:2]
        return Look.of_camera(view.sensor, view.time_s, eye_m, lift(view, depth, radars, self._config))


def radar_in_view(view: View, radars: list[Look]) -> Floats:
    """Rows of x and y in `view.rgb`, and range, for each radar's scan that is nearest the image in time."""
    nearest = sorted(_about_then(view, radars), key=lambda look: -abs(look.viewpoint.time_s - view.time_s))
    points_m = [np.empty((0, 3))]
    for look in {look.viewpoint.sensor: look for look in nearest if look.sweep}.values():
        assert look.sweep is not None
        points_m.append(look.returns_m.T + np.append(look.viewpoint.position_m, look.sweep.height_m))
    returns = returns_in_image(view.world_from_camera.inverse().apply(np.vstack(points_m)), view.lens)
    returns[:, :2] = view.in_rgb(returns[:, :2] - 0.5) + 0.5
    return returns


def _about_then(view: View, looks: list[Look]) -> list[Look]:
    return [look for look in looks if abs(look.viewpoint.time_s - view.time_s) <= _MAX_SKEW_S]


def _is_blank(view: View) -> bool:
    """A network calls the foot of a blank image water."""
    counts = np.bincount(view.rgb[::8, ::8, 1].ravel()).cumsum()
    darkest, brightest = np.searchsorted(counts, (0.02 * counts[-1], 0.98 * counts[-1]))
    return bool(brightest - darkest < _MIN_CONTRAST)
