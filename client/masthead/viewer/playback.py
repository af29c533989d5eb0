"""Gives the page any moment of a black box."""

import io
import json
import math
import secrets
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from PIL import Image

from masthead.messages import InputError, MastheadError, Rig, Scene, SensorKind, Thumbnail
from masthead.messages.codec import decode_frame, decode_rig
from masthead.messages.scene import THUMBNAIL_LIFE_NS
from masthead.recordings.black_box import BlackBox, Entry
from masthead.viewer.pixels import rgb_pixels
from masthead.viewer.snapshot import Snapshot, report_json

_PICTURE_PX = 960
_LOOK_BACK_SCENES = 120  # Blind scenes come once a second, so this is two minutes of an outage.
_FRAME_LEADS_S = (0.02, 1.0)  # A frame is recorded just before its scene, unless the daemon stalls in between.
_INSTANT_S = 1e-6


class Playback:
    """It keeps no position, so several pages can look at different times."""

    def __init__(self, source: Path) -> None:
        """Raises InputError."""
        self._box = BlackBox(source)
        if self._box.scene_at(0.0) is None:
            raise InputError(str(source), "it holds no scenes")
        self._id = secrets.token_hex(8)
        self._start_s: float | None = None  # of the first scene that came from a frame
        self._searched_s = 0.0
        self._lock = threading.Lock()  # A BlackBox is not thread-safe.
        self._thumbnails = lru_cache(maxsize=16)(self._read_thumbnails)

    def about(self) -> str:
        """The recording as it is at this moment, since a daemon may still be adding to it."""
        with self._lock:
            try:
                self._box.refresh()
            except (InputError, OSError) as error:
                self._box.note(f"Later records cannot be read: {error}")
            if self._start_s is None:
                scenes = self._box.entries(["/scenes"], self._searched_s)
                self._start_s = next((entry.time_s for entry in scenes if entry.message.frame_number), None)
                self._searched_s = self._box.duration_s
            events = [{"time_s": e.time_s, "kind": e.kind, "text": e.text} for e in self._box.events]
            recording = {"id": self._id, "duration_s": self._box.duration_s, "events": events}
        return json.dumps({"recording": recording | {"start_s": self._start_s or 0.0}})

    def mark(self, text: str) -> str:
        raise MastheadError("a recording cannot be marked")

    def report(self, query: Mapping[str, str]) -> str:
        """The scene at the time `at`, or so many `steps` from it. It is left out if it is version `after`."""
        try:
            time_s, steps = float(query.get("at", 0)), int(query.get("steps", 0))
        except ValueError:
            time_s, steps = math.nan, 0
        if not math.isfinite(time_s):
            raise InputError("at", "expected a time in seconds, and a whole number of steps")
        with self._lock:
            if not (found := self._box.scene_at(time_s, steps)):
                raise MastheadError("nothing can be read at this time")
            entry, scene = found
            link = {
                "recording": self._id,
                "version": f"{entry.time_s:.6f}",
                "feed": f"{entry.stretch}-{scene.epoch}",
                "time_s": entry.time_s,
                "wall_ms": entry.wall_ns // 1_000_000,
                "notes": self._box.notes,
            }
            if link["version"] == query.get("after"):
                return report_json(link, None, None)
            known_entry, known_scene = next((e for e in self._back_from(*found) if e[0].message.frame_number), found)
            known = Snapshot(self._with_pictures(known_entry, known_scene), self._rig_at(known_entry.time_s))
            link["known_age_s"] = (entry.wall_ns - known_entry.wall_ns) / 1e9 + known_scene.age_s
            return report_json(link, known if known_entry is entry else Snapshot(scene, None), known)

    def _back_from(self, entry: Entry, scene: Scene) -> Iterator[tuple[Entry, Scene]]:
        """This scene, and those before it in its epoch."""
        for _ in range(_LOOK_BACK_SCENES):
            yield entry, scene
            earlier = self._box.scene_at(entry.time_s, -1)
            if not earlier or earlier[0].time_s >= entry.time_s:
                return
            follows = earlier[0].stretch == entry.stretch or earlier[1].sequence + 1 == scene.sequence
            if not follows or earlier[1].epoch != scene.epoch:
                return
            entry, scene = earlier

    def _rig_at(self, time_s: float) -> Rig | None:
        feeds = list(self._box.entries(["/feeds"], time_s, time_s + _INSTANT_S))
        return decode_rig(feeds[-1].message.start.rig) if feeds else None

    def _with_pictures(self, entry: Entry, scene: Scene) -> Scene:
        """Adds each camera's newest picture, with that picture's own boxes and horizon, as a daemon does."""
        wanted = {health.name for health in scene.sensors if health.kind is SensorKind.CAMERA and health.state.delivers}
        for source, pictured in self._back_from(entry, scene):
            if not wanted or entry.wall_ns - source.wall_ns > THUMBNAIL_LIFE_NS:
                break
            # Each image that the daemon used has a horizon.
            for horizon in (horizon for horizon in pictured.horizons if horizon.sensor in wanted):
                wanted.discard(name := horizon.sensor)
                found = [t for t in self._thumbnails(source.time_s, source.message.frame_number) if t.sensor == name]
                scene = replace(scene, thumbnails=(*scene.thumbnails, *found[-1:]))
                if source is not entry:
                    boxed = (d for d in pictured.detections if d.image_box and d.image_box.sensor == name)
                    scene = replace(scene, horizons=(*scene.horizons, horizon), detections=(*scene.detections, *boxed))
        return scene

    def _read_thumbnails(self, scene_time_s: float, frame_number: int) -> list[Thumbnail]:
        entries = (
            entry
            for lead_s in _FRAME_LEADS_S
            for entry in self._box.entries(["/frames"], scene_time_s - lead_s, scene_time_s + _INSTANT_S)
        )
        entry = next((entry for entry in entries if entry.message.number == frame_number), None)
        thumbnails = []
        for image in decode_frame(entry.message.frame).frame.images if entry else ():
            try:
                pixels = rgb_pixels(image)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                continue  # A frame holds the images that the daemon refused, too.
            size_px, jpeg = pixels.size, io.BytesIO()
            pixels.thumbnail((_PICTURE_PX, _PICTURE_PX))
            pixels.save(jpeg, "JPEG", quality=80)
            thumbnails.append(Thumbnail(image.sensor, image.stamp_ns, jpeg.getvalue(), *size_px))
        return thumbnails
