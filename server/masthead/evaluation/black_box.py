"""Replays a black box in this process, with the recorded settings or with others."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from masthead.engines.bundle import BUNDLED, COMMERCIAL, GRAPH
from masthead.engines.ran_file import BUNDLED_RANS
from masthead.evaluation.differences import Differences
from masthead.messages import InputError, Source
from masthead.recordings.black_box import BlackBox, Entry
from masthead.recordings.recording import TimeWindow
from masthead.server import DaemonConfig
from masthead.server.black_box.header import header_of, sha256_of
from masthead.server.black_box.replaying import Replayer
from masthead.server.processor import Outcome
from masthead.server.runtime.toolkit import Toolkit
from masthead.v1 import black_box_pb2 as pb

LEAD_IN_S = 30.0
"""How much is replayed before a span, so that the map and the tracks have built up."""
_UNPAIRED_FRAMES = 4  # A scene is written just after its frame.


class Step(NamedTuple):
    entry: Entry
    """The recorded frame."""
    outcome: Outcome


class BlackBoxReplay(ExitStack):
    def __init__(self, box: BlackBox, changes: dict[str, object]) -> None:
        """`changes` are settings to use in the place of the recorded ones, with the keys of the config file."""
        super().__init__()
        self.differences = Differences()
        self._box, self._changes = box, changes
        self._toolkits: dict[str, Toolkit] = {}

    def steps(self, window: TimeWindow) -> Iterator[Step]:
        """Each frame in the span, with what comes of it now. Raises InputError."""
        window.check(self._box.duration_s)
        replayer, unpaired = Replayer(), dict[int, Step]()
        toolkit, feed, last, epochs, epoch = None, None, None, 0, None
        topics = "/header", "/feeds", "/frames", "/scenes"
        for entry in self._box.entries(topics, window.start_s - LEAD_IN_S, window.stop_s):
            if entry.topic == "/header":
                toolkit = self._toolkit(entry.message)
            elif entry.topic == "/feeds":
                feed = entry.message
            elif entry.topic == "/scenes":
                if step := unpaired.pop(entry.message.frame_number, None):
                    self.differences.add(entry.message.scene, step.outcome.scene, entry.time_s)
            elif not toolkit:
                self._box.note("The first file has lost its settings. To replay its frames too, give --server.")
            elif feed:
                follows, last = self._follows(entry, last), entry
                outcome = replayer.step(feed, entry.message, toolkit, follows=follows)
                if scene := outcome.scene:
                    epochs, epoch = epochs + (outcome.epoch is not epoch), outcome.epoch
                    scene.source, scene.epoch, scene.sequence = Source.REPLAY.value, epochs, entry.message.number  # type: ignore[assignment]
                    scene.valid_for_s, scene.stage_seconds["queue"] = toolkit.scene_valid_s, 0.0
                    scene.stage_seconds["total"] = sum(scene.stage_seconds.values())
                if entry.time_s >= window.start_s:
                    step = Step(entry, outcome)
                    unpaired = dict([*unpaired.items(), (entry.message.number, step)][-_UNPAIRED_FRAMES:])
                    yield step

    def _follows(self, entry: Entry, last: Entry | None) -> bool:
        """Whether it may be of the same feed as the last frame. It notes where a replay cannot be exact."""
        record, before = entry.message, last.message if last else None
        lost = record.number - before.number - 1 if before else 0
        follows = before is not None and lost >= 0 and record.index_in_feed == before.index_in_feed + lost + 1
        follows = follows and last is not None and (not lost or last.stretch == entry.stretch)
        if record.index_in_feed and not follows:
            self._box.note(f"At {entry.time_s:.1f} s the replay starts in mid-voyage, with no map and no tracks.")
        elif follows and lost:
            self._box.note(f"At {entry.time_s:.1f} s, {lost} frames were not recorded, so what follows can differ.")
        return follows

    def _toolkit(self, header: pb.BlackBoxHeader) -> Toolkit:
        key = header.config_json + header.model_sha256 + header.association_sha256
        if key not in self._toolkits:
            config = DaemonConfig.model_validate(self._settings(header))
            self._toolkits[key] = toolkit = config.open_toolkit()
            self.callback(toolkit.close)
            here = header_of(config, toolkit.engine)
            for what, field in {
                "Masthead": "masthead_version",
                "the processor": "machine",
                "the engine": "engine",
            }.items():
                if (then := getattr(header, field)) != (now := getattr(here, field)):
                    self._box.note(f"On the boat {what} was {then}, and here it is {now}.")
        return self._toolkits[key]

    def _settings(self, header: pb.BlackBoxHeader) -> dict[str, object]:
        try:
            recorded = json.loads(header.config_json)
            DaemonConfig.model_validate(recorded)
        except ValueError as error:
            raise InputError("/header", f"its settings cannot be read: {str(error)[:200]}") from None
        settings = recorded | self._changes
        if isinstance(perception := self._changes.get("perception"), dict):
            settings["perception"] = recorded["perception"] | perception
        if "model" not in self._changes and header.model_sha256:
            folders = BUNDLED, COMMERCIAL, Path(recorded["model"])
            settings["model"] = _find(header.model_sha256, [folder / GRAPH for folder in folders], "--model").parent
        if "association_weights" not in self._changes:
            paths = [BUNDLED_RANS, Path(recorded["association_weights"])]
            settings["association_weights"] = _find(header.association_sha256, paths, "association_weights")
        return dict(settings)


def _find(sha256: str, paths: list[Path], setting: str) -> Path:
    """The file that the boat used, which is known by its content. The last of `paths` is where it was on the boat."""
    for path in paths:
        if path.is_file() and sha256_of(path) == sha256:
            return path
    raise InputError(
        setting, f"the boat used {paths[-1]} (SHA-256 {sha256[:12]}), which is not here; name it, or another"
    )
