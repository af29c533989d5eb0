"""A scene as a PNG: the camera's overlay beside the chart."""

import math
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle
from PIL import Image

from masthead.geometry import Floats, planar_rotation
from masthead.messages import CameraImage, Frame, RiskLevel, Scene, Source, TrackState
from masthead.messages.grid import MAX_FREE, MAX_OCCUPIED, MIN_OCCUPIED
from masthead.viewer.colours import BACKGROUND, FOREGROUND, FREE, LIKELY_WATER, OCCUPIED, UNKNOWN, legend_patches
from masthead.viewer.pixels import rgb_pixels

_CELLS = {"Unknown": UNKNOWN, "Free": FREE, "Likely water": LIKELY_WATER, "Occupied": OCCUPIED}
_DETECTION, _TRACK, _HORIZON = "#5ee6c0", "#b9c8ff", "#ffe066"
_RISKS = {RiskLevel.CAUTION: "#ff8c1a", RiskLevel.ALARM: "#ff4d4d"}
_VECTOR_S = 5.0
_TRAIL_POINTS = 1500
_MAX_LABELS = 30


class Picture:
    """Collects the scenes of a run, and draws the last one with the tracks' trails."""

    def __init__(self) -> None:
        self.scene: Scene | None = None
        self._image: tuple[CameraImage, Scene] | None = None
        self._trails: dict[int, deque[Floats]] = defaultdict(lambda: deque(maxlen=_TRAIL_POINTS))

    def add(self, frame: Frame, scene: Scene) -> None:
        if self.scene is not None and scene.epoch != self.scene.epoch:
            self.scene = self._image = None
            self._trails.clear()
        live = {0: scene.own_ship.position_m} | {t.id: t.position_m for t in scene.tracks if not t.is_tentative}
        for lost in self._trails.keys() - live.keys():
            del self._trails[lost]
        for track_id, position_m in live.items() if scene.own_ship.position_valid else ():
            self._trails[track_id].append(position_m)
        decoded = {horizon.sensor for horizon in scene.horizons}
        if image := next((image for image in frame.images if image.sensor in decoded), None):
            self._image = image, scene
        self.scene = scene

    def save(self, path: Path) -> None:
        if self.scene is None:
            raise ValueError("there is no scene to draw")
        pixels = rgb_pixels(self._image[0]) if self._image else None
        image_width = 0.0 if pixels is None else min(6.4 * pixels.width / pixels.height, 12.0)
        figure = Figure((image_width + 7, 7), dpi=100, facecolor=BACKGROUND, layout="constrained")
        if self._image and pixels is not None:
            camera, chart = figure.subplots(1, 2, width_ratios=[image_width, 7])
            _draw_camera(camera, pixels, self._image[0].sensor, self._image[1])
        else:
            chart = figure.subplots()
        _draw_chart(chart, self.scene, [np.array(trail) for trail in self._trails.values()])
        figure.savefig(path, format="png")


def _draw_camera(axes: Axes, pixels: Image.Image, sensor: str, scene: Scene) -> None:
    axes.imshow(pixels)
    axes.set_autoscale_on(False)
    axes.set_axis_off()
    axes.set_title(sensor, color=FOREGROUND, loc="left", parse_math=False)
    for horizon in scene.horizons:
        if horizon.sensor == sensor:
            axes.plot(*horizon.points_px.T, color=_HORIZON, linewidth=0.8, linestyle="-" if horizon.seen else ":")
    boxed = [(d, d.image_box) for d in scene.detections if d.image_box and d.image_box.sensor == sensor]
    for rank, (detection, box) in enumerate(sorted(boxed, key=lambda pair: -pair[0].existence)):
        size_px = box.x_max - box.x_min, box.y_max - box.y_min
        axes.add_patch(
            Rectangle(
                (box.x_min, box.y_min), *size_px, fill=False, color=_DETECTION, alpha=max(detection.existence, 0.2)
            )
        )
        if len(detection.image_contour_px):
            axes.add_patch(Polygon(detection.image_contour_px, fill=False, color=_TRACK, linewidth=0.8))
        if rank < _MAX_LABELS // 2 and detection.position_m is not None and detection.existence > 0.5:
            text = f"{detection.label} {math.dist(detection.position_m, scene.own_ship.position_m):.0f} m".strip()
            backing = {"facecolor": BACKGROUND, "alpha": 0.6, "pad": 1, "linewidth": 0}
            axes.text(
                box.x_min,
                box.y_min,
                text,
                color=_DETECTION,
                size=8,
                va="bottom",
                bbox=backing,
                clip_on=True,
                parse_math=False,
            )


def _draw_chart(axes: Axes, scene: Scene, trails_m: list[Floats]) -> None:
    own_m, grid = scene.own_ship.position_m, scene.grid
    palette = np.tile(to_rgb(_CELLS["Unknown"]), (256, 1))
    palette[: MAX_OCCUPIED + 1] = to_rgb(_CELLS["Occupied"])
    palette[:MIN_OCCUPIED] = to_rgb(_CELLS["Likely water"])
    palette[: MAX_FREE + 1] = to_rgb(_CELLS["Free"])
    far_m = grid.origin_m + grid.resolution_m * np.array(grid.cells.shape[::-1])
    axes.imshow(palette[grid.cells], origin="lower", extent=(grid.origin_m[0], far_m[0], grid.origin_m[1], far_m[1]))

    tracks = sorted((track for track in scene.tracks if not track.is_tentative), key=lambda t: t.range_m)
    ranges_m = [math.dist(d.position_m, own_m) for d in scene.detections if d.position_m is not None]
    ranges_m += [track.range_m for track in tracks]
    reach_m = max(1.15 * float(np.percentile(ranges_m, 90)), 20.0) if ranges_m else 50.0
    ring_m = next((step for step in (10, 20, 50, 100, 200, 500) if reach_m / step <= 5), 2000)
    for radius_m in np.arange(ring_m, 1.4 * reach_m, ring_m):
        axes.add_patch(Circle((own_m[0], own_m[1]), radius_m, fill=False, color=FOREGROUND, alpha=0.18, linewidth=0.6))

    outlines_m = [np.vstack([d.outline_m, d.outline_m[:1]]) for d in scene.detections if len(d.outline_m)]
    axes.add_collection(LineCollection(outlines_m, colors=_DETECTION, linewidths=1))
    specks_m = np.array([outline[0] for outline in outlines_m if len(outline) < 4]).reshape(-1, 2)
    axes.scatter(specks_m[:, 0], specks_m[:, 1], s=4, color=_DETECTION)
    axes.add_collection(LineCollection(trails_m, colors=FOREGROUND, linewidths=0.7, alpha=0.5))
    for rank, track in enumerate(tracks):
        colour = _RISKS.get(track.risk.level, _TRACK)
        axes.plot(*np.array([track.position_m, track.position_m + _VECTOR_S * track.velocity_mps]).T, color=colour)
        axes.plot(
            *track.position_m,
            "o",
            color=colour,
            fillstyle="none" if track.state is TrackState.COASTING else "full",
            ms=4,
        )
        if rank < _MAX_LABELS:
            axes.annotate(
                str(track.id), tuple(track.position_m), (5, 5), textcoords="offset points", color=colour, size=9
            )
    bow = planar_rotation(scene.own_ship.world_from_body.yaw_rad)
    if scene.own_ship.heading_valid or not scene.own_ship.position_valid:
        axes.add_patch(
            Polygon(own_m + reach_m / 45 * np.array([(1.6, 0), (-1, 0.7), (-1, -0.7)]) @ bow.T, color=FOREGROUND)
        )
    else:
        axes.plot(*own_m, "o", color=FOREGROUND)

    axes.set(
        xlim=(own_m[0] - reach_m, own_m[0] + reach_m),
        ylim=(own_m[1] - reach_m, own_m[1] + reach_m),
        facecolor=_CELLS["Unknown"],
    )
    axes.tick_params(colors=FOREGROUND, labelsize=8)
    north_up = scene.own_ship.heading_valid or scene.own_ship.position_valid
    axes.set_xlabel("east, m" if north_up else "ahead, m", color=FOREGROUND)
    axes.set_ylabel("north, m" if north_up else "to port, m", color=FOREGROUND)
    source = "" if scene.source is Source.LIVE else f"{scene.source.name.lower()}, "
    axes.set_title(
        f"{scene.status.name}: {source}{len(scene.detections)} detections, {len(tracks)} tracks",
        color=FOREGROUND,
        loc="left",
    )
    keys = {name: _CELLS[name] for name in ("Free", "Occupied", "Unknown")} | {
        "Detection": _DETECTION,
        f"Track, {_VECTOR_S:g} s ahead": _TRACK,
        **{level.name.capitalize(): colour for level, colour in _RISKS.items()},
    }
    handles = legend_patches(keys)
    axes.legend(
        handles=handles,
        loc="lower center",
        ncols=4,
        fontsize=8,
        facecolor=BACKGROUND,
        labelcolor=FOREGROUND,
        edgecolor=BACKGROUND,
    )
