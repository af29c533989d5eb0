"""The output of `replay` and `demo`: the scenes as JSON, a picture, and a summary."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from masthead.cli.finding_log import FindingLog
from masthead.cli.outputs import check_outputs
from masthead.cli.terminal import note, out
from masthead.messages import Frame, MastheadError, Reply
from masthead.messages.codec import scene_to_json
from masthead.viewer.picture import Picture

_MAX_FAULTS_SHOWN = 10


class RunLog(ExitStack):
    def __init__(self, picture_path: Path | None, out_path: Path | None, inputs: Iterable[Path | None] = ()) -> None:
        super().__init__()
        check_outputs({"--picture": picture_path, "--out": out_path}, inputs)
        self._picture_path, self._out_path = picture_path, out_path
        self._picture, self._findings = Picture(), FindingLog()
        self._out: TextIO | None = None
        self._counts: Counter[str] = Counter()
        self._statuses: Counter[str] = Counter()
        self._faults: Counter[tuple[str, str]] = Counter()
        self._track_count = 0
        self._usable = False
        self._track_ids: set[tuple[int, int]] = set()
        self._total_s: list[float] = []

    def add(self, frame: Frame, reply: Reply) -> None:
        self._counts["frames"] += 1
        self._counts["faults"] += len(reply.faults)
        for fault in reply.faults:
            key = fault.sensor, fault.field.rpartition("].")[2]
            if key not in self._faults and len(self._faults) < _MAX_FAULTS_SHOWN:
                note(f"Frame {self._counts['frames']}: refused {fault}")
            self._faults[key] += 1
        self._usable |= len(reply.faults) < sum(1 for _ in frame.samples()) or not reply.faults
        if (scene := reply.scene) is None or not self._usable:
            self._counts["dropped" if reply.dropped else "refused"] += 1
            return
        self._statuses[scene.status.name.lower()] += 1
        self._counts["detections"] += len(scene.detections)
        self._total_s.append(scene.stage_seconds["total"])
        ids = {(scene.epoch, track.id) for track in scene.tracks if not track.is_tentative}
        self._track_count, self._track_ids = self._track_count + len(ids - self._track_ids), ids
        self._picture.add(frame, scene)
        self._findings.add(scene)
        if self._out_path is not None:
            # Opened late, so that a run which fails at once leaves an earlier file as it was.
            self._out = self._out or self.enter_context(self._out_path.open("w", encoding="utf-8"))
            print(scene_to_json(scene), file=self._out)

    def finish(self, more_lines: Mapping[str, str] | None = None) -> None:
        counts, scenes = self._counts, len(self._total_s)
        if not scenes:
            raise MastheadError(f"none of the {counts['frames']} frames gave a scene")
        statuses = ", ".join(f"{count} {status}" for status, count in self._statuses.items())
        lines = {
            "Frames": f"{counts['frames']} sent, {counts['dropped']} dropped, {counts['refused']} refused",
            "Scenes": f"{scenes}: {statuses}",
            "Bad samples": f"{counts['faults']}" if counts["faults"] else "",
            "Detections": f"{counts['detections'] / scenes:.1f} a scene",
            "Tracks": f"{self._track_count} confirmed",
            "Latency": f"{1000 * statistics.median(self._total_s):.1f} ms median and "
            f"{1000 * max(self._total_s):.1f} ms at worst, from receipt to publishing",
            "Findings": f"\n{'':12}".join(self._findings.lines()),
            **(more_lines or {}),
            "Scenes in": str(self._out_path or ""),
            "Picture in": str(self._picture_path or ""),
        }
        if self._picture_path is not None:
            self._picture.save(self._picture_path)
        for name, text in lines.items():
            if text:
                out.print(f"{name:<12}{text}", soft_wrap=True)
