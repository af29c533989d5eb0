"""The black box's budget, its kept files, and what a bad disk does."""

import os
import shutil
import stat
import threading
from collections import namedtuple

import numpy as np
import pytest

from masthead.client import Client, DaemonError
from masthead.messages import Status
from masthead.messages.clock import steady_s
from masthead.messages.codec import encode_rig
from masthead.recordings import open_recording
from masthead.recordings.black_box import BlackBox
from masthead.server.black_box import Recorder
from masthead.server.black_box.events import EventFinder
from masthead.server.black_box.writer import FileWriter
from masthead.v1 import black_box_pb2 as pb
from masthead.v1 import frame_pb2, scene_pb2
from tests.black_box.voyage import harbour, sail
from tests.support import boat_rig, eventually, masthead, running_daemon, scrape

HEADER = pb.BlackBoxHeader(format=1)


def write_seconds(writer, began_s, seconds):
    """A record of 10 kB a second, which does not compress."""
    rng = np.random.default_rng(0)
    for second in seconds:
        frame = frame_pb2.Frame(stamp_ns=second, images=[frame_pb2.CameraImage(data=rng.bytes(10_000))])
        writer.write("/frames", pb.RecordedFrame(frame=frame).SerializeToString(), began_s + second)


def seconds_in(folder):
    return [entry.message.frame.stamp_ns for entry in BlackBox(folder).entries(["/frames"])]


def test_progress_does_not_depend_on_the_pace_of_recording(tmp_path):
    writer, began_s = FileWriter(tmp_path, 5_000_000, HEADER), steady_s()
    feed = pb.RecordedFeed(start={"rig": encode_rig(boat_rig())})
    for number, at_s in enumerate([0.0, 0.1, 0.2, 1.5, 3.0]):
        frame = pb.RecordedFrame(frame={"stamp_ns": number + 1}, index_in_feed=number + 1)
        writer.write("/frames", frame.SerializeToString(), began_s + at_s, feed)
    writer.end_file()
    assert [each.progress for each in open_recording(tmp_path).takes] == [0, 0.25, 0.5, 0.75, 1]


def test_it_keeps_to_its_budget_and_keeps_the_minute_round_an_event_and_other_files(tmp_path):
    foreign = {"notes.txt": "mine", "masthead-000000-20200101T000000Z.mcap": "not a black box", "trip.mcap": "mine"}
    for name, text in foreign.items():
        (tmp_path / name).write_text(text)
    writer, began_s = FileWriter(tmp_path, 5_000_000, HEADER), steady_s()
    write_seconds(writer, began_s, range(100))
    writer.keep(began_s + 100)
    write_seconds(writer, began_s, range(100, 600))
    writer.end_file()
    writer.folder.close()
    found = seconds_in(tmp_path)
    assert set(range(70, 131)) | set(range(560, 600)) <= set(found)
    assert not {0, 50, 160, 300} & set(found)
    assert {name: (tmp_path / name).read_text() for name in foreign} == foreign

    writer = FileWriter(tmp_path, 5_000_000, HEADER)  # The next run counts the old files, and keeps what was kept.
    write_seconds(writer, began_s, range(1000, 1400))
    writer.end_file()
    assert 4_000_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 5_000_000
    assert [second for second in seconds_in(tmp_path) if second < 1000] == [second for second in found if second < 160]


def test_it_leaves_room_on_a_small_disk(tmp_path, monkeypatch):
    def usage(_):
        used = sum(path.stat().st_size for path in tmp_path.iterdir())
        return namedtuple("Usage", "total free")(20_000_000, 3_000_000 - used)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    write_seconds(FileWriter(tmp_path, 10**12, HEADER), steady_s(), range(400))
    assert 1_000_000 < usage(None).free < 1_500_000
    assert seconds_in(tmp_path)[-1] == 399


def test_a_disk_that_another_program_has_filled_costs_no_history(tmp_path, monkeypatch):
    writer = FileWriter(tmp_path, 10**9, HEADER)
    write_seconds(writer, steady_s(), range(40))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(10**9, 0))
    with pytest.raises(OSError, match="the disk is nearly full"):
        write_seconds(writer, steady_s(), [40])
    assert seconds_in(tmp_path) == list(range(40))


def test_it_records_again_once_kept_files_are_moved_away(tmp_path):
    writer = FileWriter(tmp_path, 10**9, HEADER)
    write_seconds(writer, steady_s(), range(25))
    writer.keep(steady_s())
    writer.folder.close()
    writer = FileWriter(tmp_path, 300_000, HEADER)
    with pytest.raises(OSError, match="kept files use up its budget"):
        write_seconds(writer, steady_s(), [25])
    for path in tmp_path.iterdir():
        path.unlink()
    write_seconds(writer, steady_s(), [26])
    assert seconds_in(tmp_path) == [26]


def test_damage_to_a_file_s_index_loses_nothing(tmp_path):
    writer = FileWriter(tmp_path, 10**9, HEADER)
    write_seconds(writer, steady_s(), range(9))
    writer.end_file()
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for back in range(200, 1200, 37):
        path.write_bytes(whole[:-back] + bytes([whole[-back] ^ 0x10]) + whole[1 - back :])
        assert seconds_in(tmp_path) == list(range(9))


@pytest.mark.parametrize("filling", [0, 0xFF])
def test_a_hole_in_a_file_that_was_never_closed_loses_only_the_records_in_it(tmp_path, filling):
    writer = FileWriter(tmp_path, 10**9, HEADER)
    write_seconds(writer, steady_s(), range(9))
    writer.abandon_file()
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    chunk = whole.index(b"zstd", len(whole) - 50_000)
    for start in [*range(chunk - 80, chunk + 20), *range(chunk - 20_000, chunk, 997)]:
        path.write_bytes(whole[:start] + bytes([filling]) * 4096 + whole[start + 4096 :])
        seconds = seconds_in(tmp_path)
        assert len(seconds) >= 7 and seconds[-1] == 8 and seconds == sorted(set(seconds))


@pytest.mark.parametrize("filling", [0, 0xFF])
def test_damage_to_the_start_of_a_file_that_was_never_closed_loses_no_frame(tmp_path, filling):
    writer = FileWriter(tmp_path, 10**9, HEADER)
    write_seconds(writer, steady_s(), range(9))
    writer.abandon_file()
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    schemas_end = whole.index(b"zstd", whole.index(b"zstd") + 1) - 200  # The next chunk is the first frame's.
    for start, size in [(0, 4096), *((start, 16) for start in [*range(120), *range(120, schemas_end, 211)])]:
        path.write_bytes(whole[:start] + bytes([filling]) * size + whole[start + size :])
        assert seconds_in(tmp_path) == list(range(9)), start


def test_a_reader_follows_a_folder_that_grows_while_its_files_are_kept_and_deleted(tmp_path):
    writer, began_s = FileWriter(tmp_path, 10**9, HEADER), steady_s()
    write_seconds(writer, began_s, range(3))
    box = BlackBox(tmp_path)
    for second in range(3, 26):
        write_seconds(writer, began_s, [second])
        if second == 15:
            writer.write("/events", pb.RecordedEvent(text="kayak").SerializeToString(), began_s + second)
            writer.keep(began_s + second)
        box.refresh()
        assert [entry.message.frame.stamp_ns for entry in box.entries(["/frames"])] == list(range(second + 1))
    writer.end_file()
    min(tmp_path.iterdir()).unlink()
    box.refresh()
    assert [(round(event.time_s), event.text) for event in box.events] == [(15, "kayak")]
    assert round(box.duration_s) == 25 and not box.notes


def test_a_stalled_disk_drops_records_says_so_and_recovers(tmp_path, monkeypatch):
    stalled, released, real_fsync = threading.Event(), threading.Event(), os.fsync

    def fsync(descriptor):
        stalled.set()
        released.wait()
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    recorder = Recorder(tmp_path, 10**9, HEADER)
    recorder.mark("before")
    stalled.wait()
    for _ in range(500):  # If any of these waited, the test would never end.
        number = recorder.add_frame(pb.RecordedFrame(), frame_pb2.Frame(), pb.RecordedFeed())
        recorder.add_scene(number, scene_pb2.Scene(), 0.0, None)
    assert "too slow" in recorder.fault
    assert (recorder.dropped["/frames"] >= 470, recorder.dropped["/scenes"]) == (True, 400)
    released.set()
    recorder.close()
    eventually(lambda: [event.kind for event in BlackBox(tmp_path).events] == ["mark", "loss"])


def test_once_kept_files_fill_it_it_says_so_and_goes_on_rolling(tmp_path):
    recorder, rng = Recorder(tmp_path, 3_000_000, HEADER), np.random.default_rng(0)
    recorder.mark("the first")
    for index in range(60):
        frame = frame_pb2.Frame(stamp_ns=index, images=[frame_pb2.CameraImage(data=rng.bytes(80_000))])
        recorder.add_scene(
            recorder.add_frame(pb.RecordedFrame(), frame, pb.RecordedFeed()), scene_pb2.Scene(), 0.0, None
        )
        eventually(lambda: not recorder._waiting)
    assert "kept files fill it" in recorder.fault
    recorder.close()
    assert {0, 59} <= set(seconds_in(tmp_path))


def test_an_alarm_and_a_blind_spell_are_each_one_event():
    def scene(status, *alarms):
        tracks = [scene_pb2.Track(id=k, risk={"level": scene_pb2.RISK_LEVEL_ALARM}) for k in alarms]
        return scene_pb2.Scene(status=status.value, tracks=tracks)

    finder, ok, blind = EventFinder(), Status.OK, Status.BLIND
    scenes = [scene(blind), scene(ok), scene(ok, 1), scene(ok, 1), scene(ok, 1, 2), scene(blind), scene(blind)]
    near, went_blind = [pb.EVENT_KIND_CLOSE_APPROACH], [pb.EVENT_KIND_BLIND]
    assert [[event.kind for event in finder.events(each)] for each in scenes] == [
        [],
        [],
        near,
        [],
        near,
        went_blind,
        [],
    ]


def test_a_folder_that_cannot_be_used_stops_nothing_and_is_used_once_it_can_be(tmp_path):
    (disk := tmp_path / "disk").write_text("a file stands where the folder should be")
    rig, frames = harbour(0.5)
    with running_daemon("--record", disk / "box", "--model", "none") as daemon, Client(daemon.address) as client:
        eventually(lambda: client.scene().black_box_fault)
        last = sail(daemon, rig, frames)[-1]
        assert (last.status, last.black_box_fault) == (Status.OK, "it is losing records: Not a directory")
        eventually(lambda: scrape(daemon, "masthead_black_box_dropped_total", record="frames") == len(frames))
        assert scrape(daemon, "masthead_black_box_ok") == 0
        assert "the black box has a fault" in masthead("mark", "--server", daemon.address).stderr

        disk.unlink()
        eventually(lambda: scrape(daemon, "masthead_black_box_bytes") > 0)
        rival = Recorder(disk / "box", 10**9, HEADER)
        eventually(lambda: "another daemon records there" in rival.fault)
        rival.close()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (disk / "box").iterdir()} == {0o600}
    assert stat.S_IMODE((disk / "box").stat().st_mode) == 0o700


def test_an_orderly_stop_keeps_nothing_and_a_replay_with_the_boat_s_config_records_nothing(tmp_path):
    (config := tmp_path / "config.yaml").write_text("record: box\nmodel: none\nscene_valid_s: 60")
    with running_daemon("--config", config) as daemon:
        sail(daemon, *harbour(0.3))
    files = sorted((tmp_path / "box").iterdir())
    assert [event.kind for event in BlackBox(tmp_path / "box").events] == ["reset"]
    np.ones((9, 4), np.float32).tofile(tmp_path / "scan.bin")
    assert masthead("replay", tmp_path / "scan.bin", "--config", config).returncode == 0
    assert sorted((tmp_path / "box").iterdir()) == files


def test_a_daemon_with_no_black_box_refuses_a_mark(client):
    assert client.scene().black_box_fault is None
    with pytest.raises(DaemonError, match="--record"):
        client.mark()
