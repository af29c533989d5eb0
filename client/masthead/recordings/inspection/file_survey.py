"""Samples loose scans or images, and data sets."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from masthead.messages import InputError, SensorKind
from masthead.recordings.inspection.survey import WINDOWS, StreamSurvey, Survey
from masthead.recordings.loose_files import kind_of_file, read_sample, timed_files
from masthead.recordings.recording import Recording
from masthead.recordings.scan_files import is_nuscenes, read_cloud
from masthead.recordings.streams import Stream

_RADAR_RUN = 10  # consecutive scans, so that range changes can be followed
_MAX_FRAMES = 100


def survey_files(source: Path, paths: list[Path]) -> Survey:
    notes: list[str] = []
    kind, timed = kind_of_file(paths[0]), timed_files(paths, None, notes)
    fields = paths[0].suffix[1:] if kind is SensorKind.CAMERA else " ".join(read_cloud(paths[0]).dtype.names or ())
    sampled = StreamSurvey(Stream(kind.value, kind, fields=fields), len(paths))
    sampled.known_keys = {"axes": "RFU"} if is_nuscenes(paths[0]) else {}
    run = _RADAR_RUN if kind is SensorKind.RADAR else 1
    whole = timed[:-1] or timed  # the last file may be truncated
    for first in range(0, len(whole), max(-(-len(whole) // WINDOWS), run)):
        sampled.samples += [read_sample(path, kind, kind.value, stamp_ns) for stamp_ns, path in whole[first:][:run]]
    stamps_ns = [] if notes else [stamp_ns for stamp_ns, _ in timed]
    sampled.rate_hz = _rate_hz(stamps_ns)
    duration_s = (stamps_ns[-1] - stamps_ns[0]) * 1e-9 if sampled.rate_hz else None
    return Survey(
        source, f"{len(paths)} {paths[0].suffix} file{'s' * (len(paths) > 1)}", duration_s, [sampled], notes=notes
    )


def survey_data_set(source: Path, recording: Recording) -> Survey:
    rig, by_topic, stamps_ns = None, dict[str, StreamSurvey](), dict[str, list[int]]()
    for recorded in itertools.islice(recording.takes, _MAX_FRAMES):
        rig = rig or recorded.rig
        for sample in recorded.frame.samples():
            sampled = by_topic.setdefault(
                sample.sensor, StreamSurvey(Stream(sample.sensor, sample.kind), 0, samples=[sample])
            )
            sampled.count += 1
            follows = not (recorded.frame.fresh_start or recorded.frame.after_gap)
            stamps_ns.setdefault(sample.sensor, []).extend([sample.stamp_ns] if follows else [])
    if rig is None:
        raise InputError(str(source), "it holds no frames")
    for name, sampled in by_topic.items():
        sampled.rate_hz = _rate_hz(stamps_ns[name])
    notes = [*recording.notes, "This data set brings its own rig, so `replay` needs none."]
    if next(recording.takes, None):
        notes.append(f"The counts are of its first {_MAX_FRAMES} frames.")
    return Survey(source, "data set", None, list(by_topic.values()), notes=notes, own_rig=rig)


def _rate_hz(stamps_ns: Sequence[int]) -> float | None:
    return 1e9 / max(float(np.median(np.diff(stamps_ns))), 1) if len(stamps_ns) > 1 else None
