"""Projects the ranging sensors' tracks into an image, as labelled boxes."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.labelling.evidence import Box
from masthead.labelling.labels import share_inside
from masthead.messages import Scene, Track
from masthead.perception.camera import View
from masthead.perception.fusion.image_boxes import ASSUMED_HEIGHT_M, EDGE_SHARE, MIN_HALF_WIDTH_M, RADAR_HALF_WIDTH_M
from masthead.perception.measurements import UNDER_WAY_MPS
from masthead.perception.tracking import TrackerInput

_HEIGHT_KEPT_S = 3.0  # In this time the boat's roll has swept a sparse LiDAR's lines over a thing's top.
_MAX_UNSEEN_S = 0.5
_MIN_SIDE_SHARE = 0.004  # of the image's width: a smaller thing is under one cell of the network
_LOW_BAND_M = 0.3
_HIDDEN_SHARE = 0.8


class _Returns(NamedTuple):
    time_s: float
    points_m: Floats  # (n, 3) in world


class TrackBoxes:
    """Remembers each track's latest returns, and its heights, which one scan measures too low."""

    def __init__(self) -> None:
        self._returns: dict[int, dict[str, _Returns]] = {}
        self._tops_m: dict[int, deque[tuple[float, float]]] = {}
        self._tracks: list[Track] = []
        self._time_s = 0.0

    def update(self, scene: Scene, step: TrackerInput) -> None:
        self._time_s = step.motion.time_s
        firm = (track for track in scene.tracks if not track.is_tentative)
        self._tracks = sorted((track for track in firm if track.unseen_s <= _MAX_UNSEEN_S), key=lambda t: t.range_m)
        self._returns = {track.id: self._returns.get(track.id, {}) for track in scene.tracks}
        self._tops_m = {track.id: self._tops_m.get(track.id, deque()) for track in scene.tracks}
        for scan in (scan for scan in step.measurements if scan.dense):
            viewpoint, labels = scan.viewpoint, defaultdict[int, list[int]](list)
            for fused, detection in zip(step.objects, scene.detections, strict=False):
                labels[detection.track_id] += [p.label for p in fused.parts if p.viewpoint is viewpoint]
            for track_id in labels.keys() & self._returns.keys():
                offsets_m = scan.returns_m.T[np.isin(scan.labels, labels[track_id])]
                if len(points_m := offsets_m + np.append(viewpoint.position_m, viewpoint.height_m)):
                    self._returns[track_id][viewpoint.sensor] = _Returns(viewpoint.time_s, points_m)
                    (tops_m := self._tops_m[track_id]).append((viewpoint.time_s, points_m[:, 2].max()))
                    while viewpoint.time_s - tops_m[0][0] > _HEIGHT_KEPT_S:
                        tops_m.popleft()

    def returns_m(self, time_s: float) -> Floats:
        """The returns (n, 3) of all firm tracks, moved on to this time. Waves and spray have none."""
        return np.vstack([np.empty((0, 3)), *(self._returns_of(track, time_s) for track in self._tracks)])

    def boxes(self, view: View) -> tuple[list[Box], list[Box]]:
        """The boxes with a measured height, and those without."""
        measured: list[Box] = []
        rough: list[Box] = []
        nearer: list[Floats] = []
        for track in (track for track in self._tracks if len(track.outline_m)):
            if len(points_m := self._returns_of(track, view.time_s)):
                top_m = max(top_m for _, top_m in self._tops_m[track.id])
                corners = _project(view, _with_top_and_feet(points_m, top_m), MIN_HALF_WIDTH_M)
            else:
                outline_m = track.outline_m + (view.time_s - self._time_s) * track.velocity_mps
                points_m = np.vstack([np.insert(outline_m, 2, z_m, axis=1) for z_m in (0.0, ASSUMED_HEIGHT_M)])
                top_m, corners = None, _project(view, points_m, RADAR_HALF_WIDTH_M)
            if corners is None or any(share_inside(corners, other) > _HIDDEN_SHARE for other in nearer):
                continue
            if label := _label(track, top_m):
                (rough if top_m is None else measured).append(Box(label=label, corners=tuple(corners.tolist())))
                nearer += [] if top_m is None else [_lower_part(corners, top_m)]
        return measured, rough

    def _returns_of(self, track: Track, time_s: float) -> Floats:
        recent = (each for each in self._returns[track.id].values() if abs(time_s - each.time_s) <= _MAX_UNSEEN_S)
        velocity_mps = np.append(track.velocity_mps, 0.0)
        return np.vstack(
            [np.empty((0, 3)), *(each.points_m + (time_s - each.time_s) * velocity_mps for each in recent)]
        )


def _label(track: Track, top_m: float | None) -> str:
    """The class that its size suggests. A shore or a pontoon has none."""
    length_m = float(np.linalg.norm(track.outline_m[:, None] - track.outline_m, axis=-1).max())
    is_still = float(np.hypot(*track.velocity_mps)) < UNDER_WAY_MPS
    if track.shore or (top_m is not None and top_m < 0.85 and length_m > 5 and is_still):
        return ""
    if top_m is None:
        return "ship" if length_m > 25 else "buoy" if is_still and length_m < 2 else "boat"
    if length_m < 2 and is_still:  # A small thing of any kind gets a box, or the network would learn to ignore it.
        return "pier" if top_m > 3 else "buoy"
    return "kayak" if top_m < 1.2 and length_m < 6 else "boat" if length_m < 25 else "ship"


def _with_top_and_feet(points_m: Floats, top_m: float) -> Floats:
    """Adds the water beneath the lowest returns, since those at the waterline were taken for waves."""
    heights_m = points_m[:, 2]
    top = np.append(points_m[heights_m.argmax(), :2], top_m)
    return np.vstack([points_m, top, points_m[heights_m < heights_m.min() + _LOW_BAND_M] * (1, 1, 0)])


def _project(view: View, points_m: Floats, pad_m: float) -> Floats | None:
    """The corners of the box round the points, as shares of the image. None if too little of it is in view."""
    pixels = view.project(points_m) + 0.5
    size_px = np.array([view.lens.width_px, view.lens.height_px])
    pixels = pixels[np.abs(pixels[:, 0] / size_px[0] - 0.5) < 0.5 + EDGE_SHARE]
    if not len(pixels):
        return None
    range_m = np.linalg.norm(points_m - view.world_from_camera.translation_m, axis=1).min()
    pad_px = view.lens.fx_px * pad_m / max(range_m, 1.0)
    pads_px = np.array([pad_px, 0])
    low_px, high_px = np.clip([pixels.min(axis=0) - pads_px, pixels.max(axis=0) + pads_px], 0, size_px)
    if (high_px - low_px).min() < _MIN_SIDE_SHARE * size_px[0]:
        return None
    return np.concatenate([low_px / size_px, high_px / size_px])


def _lower_part(corners: Floats, top_m: float) -> Floats:
    """The part of a box that hides what is behind it. Above a cabin's height, it is mostly air round a mast."""
    left, top, right, bottom = corners
    return np.array([left, bottom - (bottom - top) * min(2.0 / max(top_m, 0.1), 1.0), right, bottom])
