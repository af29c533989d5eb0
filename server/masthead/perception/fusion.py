"""Joins what several sensors saw of one object. Nothing is dropped for being seen by one alone."""

import math
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Floats, heading_from_yaw
from masthead.messages import Detection, ImageBox, OrientedBox, SensorKind
from masthead.perception.look import Look, Observation
from masthead.perception.shapes import fit_shapes, nearest_boxes

MAX_OBJECTS = 2000
_PRECEDENCE = {SensorKind.LIDAR: 0, SensorKind.RADAR: 1, SensorKind.CONTACTS: 2}
_TOUCHING_M = 0.2
_LIKELY_SPEED_MPS = 5.0
_BEARING_EXISTENCE = 0.3


@dataclass(frozen=True, eq=False)
class Recognition:
    """What a network made of an object in one image."""

    label: str
    score: float
    existence: float
    appearance: Floats
    image_box: ImageBox


@dataclass(eq=False)
class FusedObject:
    parts: list[Observation]
    """The first is from the most exact sensor, and gives the time and the error of the shape."""
    box: Floats
    outline_m: Floats
    recognitions: list[Recognition] = field(default_factory=list)
    tracked: bool = True
    """False for what passes overhead, what is aboard something else, and a camera's faint guess."""

    @property
    def kind(self) -> SensorKind:
        """Of the sensor that gives its shape."""
        return self.parts[0].viewpoint.kind

    @property
    def recognition(self) -> Recognition | None:
        return max(self.recognitions, key=lambda seen: seen.score) if self.recognitions else None

    @property
    def sensors(self) -> tuple[str, ...]:
        if self._is_plain:
            return (self.parts[0].viewpoint.sensor,)
        cameras = (seen.image_box.sensor for seen in self.recognitions)
        return tuple(dict.fromkeys([*(part.viewpoint.sensor for part in self.parts), *cameras]))

    @property
    def existence(self) -> float:
        """Sensors count as independent witnesses; parts from one sensor do not."""
        if self._is_plain:
            return self.parts[0].existence
        best = {seen.image_box.sensor: seen.existence for seen in self.recognitions}
        for part in self.parts:
            best[part.viewpoint.sensor] = max(best.get(part.viewpoint.sensor, 0.0), part.existence)
        return 1 - math.prod(1 - existence for existence in best.values())

    @property
    def doppler_part(self) -> Observation | None:
        if self._is_plain:
            return None if self.parts[0].radial_speed_mps is None else self.parts[0]
        with_doppler = [part for part in self.parts if part.radial_speed_mps is not None]
        return max(with_doppler, key=lambda part: part.existence, default=None)

    @property
    def z_range_m(self) -> tuple[float, float] | None:
        if len(self.parts) == 1:
            return self.parts[0].z_range_m
        ranges_m = [part.z_range_m for part in self.parts if part.z_range_m]
        return (min(low for low, _ in ranges_m), max(high for _, high in ranges_m)) if ranges_m else None

    @property
    def overhead(self) -> bool:
        return self.parts[0].overhead

    @property
    def _is_plain(self) -> bool:
        """One sensor saw it once, as with most."""
        return len(self.parts) == 1 and not self.recognitions

    def detection(self, image_box: ImageBox | None, image_contour_px: Floats, track_id: int) -> Detection:
        bottom_m, top_m = self.z_range_m or (None, None)
        doppler, seen = self.doppler_part, self.recognition
        return Detection(
            position_m=self.box[:2],
            existence=self.existence,
            sensors=self.sensors,
            outline_m=self.outline_m,
            box=OrientedBox(self.box[:2], *self.box[2:].tolist()),
            label=seen.label if seen else "",
            score=seen.score if seen else 0.0,
            image_box=image_box,
            image_contour_px=image_contour_px,
            bottom_m=bottom_m,
            top_m=top_m,
            radial_speed_mps=None if doppler is None else doppler.radial_speed_mps,
            overhead=self.overhead,
            track_id=track_id,
        )


def fuse(looks: list[Look]) -> list[FusedObject]:
    """Each observation joins the nearest object that a better or newer look saw, or starts its own."""
    objects: list[FusedObject] = []
    overhead: list[FusedObject] = []
    ordered = sorted(looks, key=lambda look: (_PRECEDENCE[look.viewpoint.kind], -look.viewpoint.time_s))
    for look in ordered:
        overhead += [FusedObject([o], o.box, o.outline_m, tracked=False) for o in look.observations if o.overhead]
        observations = [seen for seen in look.observations if not seen.overhead]
        owners = _owners(look, observations, objects)
        for seen, owner in zip(observations, owners, strict=True):
            if owner >= 0:
                _absorb(objects[owner], seen)
            elif len(objects) < MAX_OBJECTS:
                objects.append(FusedObject([seen], seen.box, seen.outline_m))
    return objects + overhead[:MAX_OBJECTS]


def joined(pieces: list[FusedObject]) -> FusedObject:
    """A new object that holds them all, or else the only one."""
    if len(pieces) == 1:
        return pieces[0]
    parts, recognitions = [p for f in pieces for p in f.parts], [seen for f in pieces for seen in f.recognitions]
    whole = FusedObject(parts, pieces[0].box, pieces[0].outline_m, recognitions)
    _grow(whole, np.vstack([piece.outline_m for piece in pieces[1:]]))
    return whole


def bearing_detections(looks: list[Look]) -> list[Detection]:
    return [
        Detection(None, _BEARING_EXISTENCE, (look.viewpoint.sensor,), bearing_rad=heading_from_yaw(yaw_rad))
        for look in looks
        for yaw_rad in look.bearings_rad.tolist()
    ]


def _owners(look: Look, observations: list[Observation], objects: list[FusedObject]) -> list[int]:
    if not objects or not observations:
        return [-1] * len(observations)
    view = look.viewpoint
    boxes = np.array([seen.box for seen in observations])
    range_m = np.linalg.norm(boxes[:, :2] - view.position_m, axis=1)
    moved_m = _LIKELY_SPEED_MPS * abs(view.time_s - objects[0].parts[0].viewpoint.time_s)
    reach_m = _TOUCHING_M + moved_m + 2.5 * np.hypot(view.range_sigma_m, view.bearing_sigma_rad * range_m)
    owners: list[int] = nearest_boxes(boxes, reach_m, np.array([other.box for other in objects])).tolist()
    return owners


def _absorb(fused: FusedObject, seen: Observation) -> None:
    """A coarser sensor changes the shape only where it shows that the object is far larger."""
    first = fused.parts[0].viewpoint
    fused.parts.append(seen)
    another_view = seen.viewpoint.kind is first.kind and seen.viewpoint.sensor != first.sensor
    if another_view or (seen.viewpoint.kind is not first.kind and seen.box[2] > 2 * fused.box[2] + 5):
        _grow(fused, seen.outline_m)


def _grow(fused: FusedObject, outline_m: Floats) -> None:
    center_m = fused.box[:2]
    points_m = np.zeros((3, len(fused.outline_m) + len(outline_m)), np.float32)
    points_m[:2] = (np.vstack([fused.outline_m, outline_m]) - center_m).T
    shape = fit_shapes(points_m, np.zeros(points_m.shape[1], np.int32), 1)
    fused.box = shape.boxes[0] + [*center_m, 0, 0, 0]
    fused.outline_m = shape.vertices_m + center_m
