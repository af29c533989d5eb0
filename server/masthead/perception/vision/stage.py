"""Starts the network on a frame's images, and later makes objects, water and depth of its answers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np

from masthead.engines.errors import EngineError
from masthead.engines.inputs import returns_in_image
from masthead.engines.outputs import Sighting
from masthead.engines.seeing import Pending, Seer
from masthead.geometry import Floats
from masthead.messages import DepthMap, Detection, Rig, SensorKind, WaterMask
from masthead.perception.camera import View
from masthead.perception.config import PerceptionConfig
from masthead.perception.fusion import FusedObject
from masthead.perception.health import HealthMonitor
from masthead.perception.look import Look
from masthead.perception.vision.boxes import find_boxes, without_objects
from masthead.perception.vision.depth import Depth, measure_depth
from masthead.perception.vision.lifting import lift
from masthead.perception.vision.maps import depth_map, own_boat, water_mask
from masthead.perception.vision.marks import Nearness
from masthead.perception.vision.objects import recognize

_MIN_HEIGHT_M = 0.1
_MAX_SKEW_S = 0.25  # a scan further than this from the image shows things where they no longer are
_MIN_CONTRAST = 16  # grey levels, from the darkest of the image to the brightest

Started = list[tuple[View, Pending]]


@dataclass
class Seen:
    """What the cameras add to a frame."""

    objects: list[FusedObject]
    unranged: list[Detection] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    water_masks: list[WaterMask] = field(default_factory=list)
    depth_maps: list[DepthMap] = field(default_factory=list)


class VisionStage:
    """With no model it adds nothing."""

    def __init__(self, rig: Rig, config: PerceptionConfig, model: Seer | None, health: HealthMonitor) -> None:
        self._rig, self._config, self._model, self._health = rig, config, model, health

    def start(
        self, views: list[View], radars: list[Look], timed: Callable[[str], AbstractContextManager[object]]
    ) -> Started:
        if self._model is None:
            return []
        return [(view, self._model.start(view.rgb, radar_in_view(view, radars), timed)) for view in views]

    def wait(self, started: Started) -> list[tuple[View, Sighting]]:
        sightings = []
        for view, pending in started:
            try:
                sightings.append((view, pending.result()))
            except EngineError as error:
                self._health.distrust(view.sensor, str(error))
        return sightings

    def finish(self, sightings: list[tuple[View, Sighting]], looks: list[Look], objects: list[FusedObject]) -> Seen:
        seen = Seen(objects)
        for view, sighting in sightings:
            self._add(seen, view, sighting, _about_then(view, looks))
        return seen

    def _add(self, seen: Seen, view: View, sighting: Sighting, looks: list[Look]) -> None:
        assert self._model is not None
        sensor = self._rig.sensors[view.sensor]
        water = without_objects(sighting.water, sighting) + own_boat(sensor.bow_mask, sighting.water.shape)
        boxes = find_boxes(view, sighting, water)
        blank, placed = _is_blank(view), sensor.position_m is not None and view.height_m >= _MIN_HEIGHT_M
        self._health.note_sight(view.sensor, "" if placed else "the rig gives no height, so it gives bearings only")
        if blank:
            self._health.distrust(view.sensor, "too dark, or covered, to see the water")
        else:
            seen.water_masks.append(water_mask(view, water))

        feet = Nearness(np.zeros(len(boxes.index)), np.ones(len(boxes.index)))
        if placed and not blank:
            depth = measure_depth(view, sighting, water, boxes, looks)
            feet = depth.correction.nearness[depth.feet]
            seen.looks.append(self._look(view, depth, looks))
            seen.depth_maps.append(depth_map(view, sighting, water, boxes, depth))
        seen.objects, unranged = recognize(view, sighting, self._model.classes, boxes, feet, seen.objects)
        seen.unranged += unranged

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
    darkest, brightest = np.percentile(view.rgb[::8, ::8, 1], (2, 98))
    return bool(brightest - darkest < _MIN_CONTRAST)
