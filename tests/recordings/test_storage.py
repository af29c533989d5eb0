"""Every way that a recorder stores messages, whole and after a power loss."""

import shutil
import sqlite3
import struct
import tracemalloc

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, IndexType, Writer

from masthead.messages import InputError
from masthead.recordings import open_recording
from tests.recordings.writing import START_NS, cloud, header, store, write_ros1, write_ros2
from tests.support import LIDAR, TICK_NS, rig_of

COUNT = 60
CLOUD = "sensor_msgs/msg/PointCloud2"


def points(tick, count=500):
    return np.random.default_rng(tick).uniform(1, 50, (count, 3)).astype(np.float32)


def records(ticks=range(COUNT), ros1=False, count=500):
    for tick in ticks:
        stamp_ns = START_NS + tick * TICK_NS
        yield "/points", stamp_ns, cloud(stamp_ns, points(tick, count), ros1=ros1)


def write_mcap(path, ros1=False, ticks=range(COUNT), **options):
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=20_000, **options)
        writer.start("ros1" if ros1 else "ros2")
        text = store(ros1).generate_msgdef(CLOUD, ros_version=1 if ros1 else 2)[0].encode()
        schema = writer.register_schema(
            CLOUD.replace("/msg", "") if ros1 else CLOUD, "ros1msg" if ros1 else "ros2msg", text
        )
        channel = writer.register_channel("/points", "ros1" if ros1 else "cdr", schema)
        for _, log_ns, message in records(ticks, ros1):
            data = (store(ros1).serialize_ros1 if ros1 else store().serialize_cdr)(message, CLOUD)
            writer.add_message(channel, log_ns, bytes(data), log_ns)
        writer.finish()
    return path


def data_file(bag):
    return next(path for path in bag.iterdir() if path.name != "metadata.yaml")


WRITERS = {
    "ros1": lambda folder: write_ros1(folder / "a.bag", records(ros1=True)),
    "ros1 bz2": lambda folder: write_ros1(folder / "a.bag", records(ros1=True), "BZ2"),
    "ros1 lz4": lambda folder: write_ros1(folder / "a.bag", records(ros1=True), "LZ4"),
    "ros1 in one chunk": lambda folder: write_ros1(folder / "a.bag", records(ros1=True), chunk_bytes=2**20),
    "db3": lambda folder: data_file(write_ros2(folder / "a", records())),
    "db3, messages packed": lambda folder: data_file(write_ros2(folder / "a", records(), compression="MESSAGE")),
    "db3.zstd": lambda folder: data_file(write_ros2(folder / "a", records(), compression="FILE")),
    "mcap in one chunk": lambda folder: data_file(write_ros2(folder / "a", records(), "MCAP")),
    "mcap in one zstd chunk": lambda folder: data_file(write_ros2(folder / "a", records(), "MCAP", "STORAGE")),
    "mcap.zstd": lambda folder: data_file(write_ros2(folder / "a", records(), "MCAP", "FILE")),
    "mcap lz4": lambda folder: write_mcap(folder / "a.mcap", compression=CompressionType.LZ4),
    "mcap of ros1": lambda folder: write_mcap(folder / "a.mcap", ros1=True),
    "mcap unchunked": lambda folder: write_mcap(folder / "a.mcap", use_chunking=False),
    "mcap unindexed": lambda folder: write_mcap(folder / "a.mcap", index_types=IndexType.NONE, use_statistics=False),
}


def read(source, **excerpt):
    """The ticks that it gives, each checked point for point, and its notes."""
    recording, ticks = open_recording(source, rig_of(mast=LIDAR), **excerpt), []
    for take in recording.takes:
        ticks.append((take.frame.stamp_ns - START_NS) // TICK_NS)
        np.testing.assert_array_equal(take.frame.lidar_scans[0].xyz_m, points(ticks[-1]))
    return ticks, " ".join(recording.notes)


@pytest.mark.parametrize("form", WRITERS)
def test_whole_and_in_part(tmp_path, form):
    file = WRITERS[form](tmp_path)
    assert read(file) == read(file.parent) == (list(range(COUNT)), "")
    assert read(file, start_s=2, duration_s=1.5)[0] == list(range(20, 35))


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("zeros", [0, 50_000])
def test_one_cut_short_gives_what_it_holds_and_says_so(tmp_path, form, zeros):
    file = WRITERS[form](tmp_path)
    (file.parent / "metadata.yaml").unlink(missing_ok=True)
    kept = file.stat().st_size * 4 // 5 // 4096 * 4096  # a file system loses whole blocks, or leaves zeros in them
    file.write_bytes(file.read_bytes()[:kept] + bytes(zeros))
    ticks, notes = read(file.parent)
    assert ticks == list(range(len(ticks))) and COUNT // 3 <= len(ticks) < COUNT
    assert notes.count("cut short") == 1


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_an_active_bag_whose_last_chunk_was_never_closed(tmp_path, compression):
    data = bytearray(write_ros1(tmp_path / "a.bag", records(ros1=True), compression, 2**20).read_bytes())
    size_at = data.index(b"size=") + 5
    length_at = 4096 + 13 + 4 + struct.unpack_from("<I", data, 4096 + 13)[0]
    end = length_at + 4 + struct.unpack_from("<I", data, length_at)[0]
    for at, length in [(data.index(b"index_pos=") + 10, 8), (size_at, 4), (length_at, 4)]:
        data[at : at + length] = bytes(length)
    (tmp_path / "b.bag.active").write_bytes(data[:end])
    ticks, notes = read(tmp_path / "b.bag.active")
    assert ticks == list(range(COUNT)) and "never closed" in notes


def test_rows_still_in_the_write_ahead_log(tmp_path):
    file = data_file(write_ros2(tmp_path / "a", records(range(10))))
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode = WAL")
    for _, log_ns, message in records(range(10, 20)):
        row = log_ns, bytes(store().serialize_cdr(message, CLOUD))
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
    database.commit()
    crashed = shutil.copytree(tmp_path / "a", tmp_path / "why? 100% #1")
    database.close()
    assert read(crashed)[0] == list(range(20))


def test_a_bad_chunk_loses_only_itself(tmp_path):
    file = write_mcap(tmp_path / "a.mcap", compression=CompressionType.NONE)
    data = bytearray(file.read_bytes())
    data[data.index(points(30).tobytes()) + 100] ^= 0xFF
    file.write_bytes(data)
    ticks, notes = read(file)
    assert 30 not in ticks and len(ticks) == COUNT - 4 and "damaged at 2.8 s (a chunk fails its checksum)" in notes


def test_a_bad_mcap_summary_hides_no_chunk(tmp_path):
    file = write_mcap(tmp_path / "a.mcap")
    data = bytearray(file.read_bytes())
    data[data.rindex(b"/points") + 1] ^= 1
    file.write_bytes(data)
    assert read(file) == (list(range(COUNT)), "")


def test_a_ros1_bag_that_lost_the_end_of_its_index_is_read_whole(tmp_path):
    file = WRITERS["ros1"](tmp_path)
    file.write_bytes(file.read_bytes()[:-100])
    ticks, notes = read(file)
    assert ticks == list(range(COUNT)) and "cut short" in notes


@pytest.mark.parametrize("form", ["ros1 lz4", "mcap in one zstd chunk"])
def test_a_chunk_over_the_limit_is_not_unpacked(tmp_path, monkeypatch, form):
    monkeypatch.setattr("masthead.recordings.storage.compression.MAX_SPAN_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit of 1000 bytes"):
        read(WRITERS[form](tmp_path))


def test_messages_written_out_of_order_come_in_order(tmp_path):
    assert read(write_mcap(tmp_path / "a.mcap", ticks=[*range(0, COUNT, 2), *range(1, COUNT, 2)]))[0] == [*range(COUNT)]


@pytest.mark.parametrize(
    "name", ["run_{}.bag", "run_2024-05-01-12-00-{0:02}_{0}.bag", "run_{}.db3", "run_{}.mcap", "run_{}.db3.zstd"]
)
def test_a_split_recording_with_no_metadata(tmp_path, name):
    (folder := tmp_path / "run").mkdir()
    for part in range(12):
        ticks, path = range(5 * part, 5 * part + 5), folder / name.format(part)
        if path.suffix == ".bag":
            write_ros1(path, records(ticks, ros1=True))
        else:
            data = data_file(write_ros2(tmp_path / str(part), records(ticks), "MCAP" if "mcap" in name else "SQLITE3"))
            path.write_bytes(zstandard.compress(data.read_bytes()) if "zstd" in name else data.read_bytes())
    assert read(folder) == (list(range(COUNT)), "")
    (folder / name.format(3)).unlink()
    (folder / name.format(11)).write_bytes(b"")
    ticks, notes = read(folder)
    assert ticks == [*range(15), *range(20, 55)]
    assert "missing: number 3" in notes and "passed over: the file is empty" in notes


def test_two_recordings_in_a_folder_are_not_joined(tmp_path):
    for name in ("monday.bag", "tuesday.bag"):
        write_ros1(tmp_path / name, records(range(2), ros1=True))
    with pytest.raises(InputError, match=r"name one: monday\.bag, tuesday\.bag"):
        open_recording(tmp_path)


def test_a_message_that_cannot_be_decoded_is_skipped_and_said_once(tmp_path):
    file = data_file(write_ros2(tmp_path / "a", records(range(10))))
    with sqlite3.connect(file) as database:
        database.execute("UPDATE messages SET data = substr(data, 1, 40) WHERE id IN (1, 5)")
    ticks, notes = read(file)
    assert ticks == [1, 2, 3, 5, 6, 7, 8, 9] and notes.count("Bad messages on /points") == 1


def test_a_standard_type_that_is_defined_otherwise_is_refused(tmp_path):
    file = data_file(write_ros2(tmp_path / "a", records(range(1))))
    with sqlite3.connect(file) as database:
        database.execute("UPDATE message_definitions SET encoded_message_definition = 'uint32 width'")
    with pytest.raises(InputError, match="defines sensor_msgs/msg/PointCloud2 with no data, fields, header"):
        open_recording(file)


def test_radar_msgs_in_a_bag_with_no_definitions(tmp_path):
    file = data_file(write_ros2(tmp_path / "a", records(range(1))))
    start = bytes(store().serialize_cdr(header(START_NS, "abc"), "std_msgs/msg/Header"))
    with sqlite3.connect(file) as database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE topics SET type = 'radar_msgs/msg/RadarScan'")
        database.execute("UPDATE messages SET data = ?", [start + struct.pack("<I5f", 1, 10, np.pi / 2, 0, -2, 7)])
    (scan,) = next(open_recording(file).takes).frame.radar_scans
    np.testing.assert_allclose([*scan.xyz_m[0], *scan.doppler_mps, *scan.power_db], [0, 10, 0, -2, 7], atol=1e-5)


@pytest.mark.parametrize("form", ["ros1", "SQLITE3", "MCAP"])
def test_memory_does_not_grow_with_the_recording(tmp_path, form):
    def peak_bytes(count):
        written = records(range(count), form == "ros1", count=10_000)
        path = tmp_path / f"{count}.bag"
        write_ros1(path, written, chunk_bytes=2**20) if form == "ros1" else write_ros2(path, written, form)
        tracemalloc.start()
        assert sum(1 for _ in open_recording(path, rig_of(mast=LIDAR)).takes) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    short = peak_bytes(50)
    assert peak_bytes(400) < short + 2**20  # the longer holds 40 MB more


@pytest.mark.parametrize(
    ("excerpt", "cause"),
    [
        ({"start_s": 7}, "past the recording's end, at 5.9 s"),
        ({"start_s": -1}, "start"),
        ({"duration_s": np.nan}, "above 0"),
    ],
)
def test_a_bad_excerpt(tmp_path, excerpt, cause):
    with pytest.raises(InputError, match=cause):
        read(WRITERS["db3"](tmp_path), **excerpt)
