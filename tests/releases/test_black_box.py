"""A black box in format 1 opens whole. Its file stands for those that users keep, so it must never be written again.

A daemon with no model recorded 2 s of a simulated boat that heads for a motorboat, with a buoy and an AIS ferry near.
"""

from collections import Counter
from pathlib import Path

import pytest

from masthead.engines.ran_file import BUNDLED_RANS
from masthead.messages import RiskLevel, Status
from masthead.messages.black_box import TOPICS
from masthead.recordings import open_recording
from masthead.recordings.black_box import BlackBox
from tests.support import firm, masthead, read_scenes

FOLDER = Path(__file__).with_name("black_box_format_1")


def test_every_record_is_read_and_no_field_is_unknown():
    box = BlackBox(FOLDER)
    entries = list(box.entries(TOPICS))
    counts = Counter(entry.topic for entry in entries)
    assert counts == {"/header": 1, "/feeds": 1, "/frames": 11, "/scenes": 12, "/events": 3} and not box.notes
    for entry in entries:
        recorded = entry.message.SerializeToString()
        entry.message.DiscardUnknownFields()
        assert entry.message.SerializeToString() == recorded, entry.topic


def test_all_but_the_header_is_read_without_the_schemas_and_the_summary(tmp_path):
    (path,) = FOLDER.iterdir()
    (tmp_path / path.name).write_bytes(bytes(4096) + path.read_bytes()[4096:-8])
    box = BlackBox(tmp_path)
    assert [entry.message for entry in box.entries(TOPICS)] == [e.message for e in BlackBox(FOLDER).entries(TOPICS)][1:]
    assert "damaged" in box.notes[0]
    replayed = masthead("replay", tmp_path)
    assert "give --server" in " ".join((replayed.stdout + replayed.stderr).split())


def test_the_events_and_scenes_keep_their_meaning():
    box = BlackBox(FOLDER)
    assert [(event.kind, event.text) for event in box.events] == [
        ("reset", "a feed began"),
        ("close approach", "track 2: 0.0 m in 8 s"),
        ("mark", "a motorboat ahead"),
    ]
    _, scene = box.scene_at(box.events[-1].time_s)
    buoy, motorboat, ferry = sorted(firm(scene), key=lambda track: track.id)
    assert scene.status is Status.OK and len(scene.detections) == 4
    assert buoy.position_m == pytest.approx((-7.80, 10.89), abs=0.01)
    assert motorboat.risk.level is RiskLevel.ALARM and (ferry.mmsi, ferry.name) == (257000001, "FERRY")
    assert (scene.grid.free.sum(), scene.grid.occupied.sum()) == (1125, 23) and scene.grid.reasons is not None


def test_the_frames_hold_every_sensor():
    recorded = list(open_recording(FOLDER).takes)
    sensors = {sample.sensor for each in recorded for sample in each.frame.samples()}
    assert sensors == recorded[0].rig.sensors.keys() == {"lidar", "radar", "camera", "imu", "gnss", "ais"}


def test_progress_leaves_out_the_time_after_the_last_frame():
    """`masthead pick` holds out the last fifth, which must have frames in it."""
    first, *_, last = open_recording(FOLDER).takes
    assert BlackBox(FOLDER).duration_s > 1 and (first.progress, last.progress) == (0, 1)


def test_it_replays_with_its_own_settings_and_exports(tmp_path):
    """A later release may make other scenes, and may come with other weights."""
    (config := tmp_path / "config.yaml").write_text(f"association_weights: {BUNDLED_RANS}")
    replayed = masthead("replay", FOLDER, "--config", config, "--out", tmp_path / "scenes.json")
    assert replayed.returncode == 0, replayed.stderr
    scenes = read_scenes(tmp_path / "scenes.json")
    assert len(scenes) == 11 and scenes[-1]["status"] == "STATUS_OK" and scenes[-1]["grid"]["resolution_m"] == 1
    exported = masthead("export", FOLDER, tmp_path / "export.mcap")
    assert exported.returncode == 0, exported.stderr
