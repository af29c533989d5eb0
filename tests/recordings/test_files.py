import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from masthead.messages import InputError, SensorKind
from masthead.recordings import open_recording
from masthead.recordings.clouds import scan_from_cloud
from masthead.recordings.recording import stamp_from_name
from masthead.recordings.table_file import read_columns
from tests.support import LIDAR, rig_of

PCD = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n1 2 3\n4 5 6\n"
CSV = "x,y,doppler\n1.5,2,-3\n4,5,6\n"


def first_scan(path, rig=None):
    return next(open_recording(path, rig).takes).frame.lidar_scans[0]


@pytest.mark.parametrize(
    ("name", "count", "mean_m", "sweep_s"),
    [
        ("lidar-scans/hesai_p64_opencalib.pcd", 77547, [-0.4453, 0.6833, -1.5892], 0.0999),
        ("lidar-scans/hesai_qt_opencalib.pcd", 12414, [1.2651, 0.6515, 0.4038], 0.0998),
        ("lidar-scans/hesai_xt32_nebula.pcd", 63021, [-0.1231, -0.5857, 0.1767], None),
        ("lidar-scans/robosense_helios16p_nebula.pcd", 15795, [0.6988, -0.7963, 0.0902], None),
        ("lidar-scans/stereo_organized_nan_pcl.pcd", 307200, [0.0952, -0.0469, 1.2647], None),
        ("lidar-scans/velodyne_vlp16_nebula.pcd", 14831, [-1.0772, 0.3707, 0.384], 0.0013),
        ("ros2-mcap/ouster_os1_ros1profile.mcap", 131072, [0.0463, 0.2921, 0.1263], 0.095),
    ],
)
def test_real_scans_have_their_published_values(data, name, count, mean_m, sweep_s):
    scan = first_scan(data / name)
    assert len(scan.xyz_m) == count
    np.testing.assert_allclose(np.nanmean(scan.xyz_m.astype(float), axis=0), mean_m, atol=2e-4)
    assert (
        scan.time_offset_s is None
        if sweep_s is None
        else np.ptp(scan.time_offset_s) == pytest.approx(sweep_s, rel=0.05)
    )


def test_pcl_padding_of_count_zero_and_nuscenes_five_columns(data):
    sustech, nuscenes = first_scan(data / "sustech-points/lidar"), first_scan(data / "nuscenes-sample")
    assert (len(sustech.xyz_m), sustech.time_offset_s) == (66781, None)
    assert (nuscenes.ring.max(), nuscenes.stamp_ns) == (31, 1532402927647951000)


@pytest.mark.parametrize(
    "text",
    [
        PCD,
        PCD.replace("\n", "\r\n"),
        "\ufeff" + PCD,
        PCD.replace("1 2 3\n", " 1\t2  3 \n\n"),
        PCD.replace("x y z", "X Y Z"),
    ],
)
def test_an_ascii_pcd_however_it_was_saved(tmp_path, text):
    (tmp_path / "scan.PCD").write_bytes(text.encode())
    assert first_scan(tmp_path / "scan.PCD").xyz_m.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", PCD.removesuffix("4 5 6\n").encode(), "says 2 points and it holds 1"),
        ("a.pcd", PCD.replace("x y z", "a b c").encode(), "needs x, y and z"),
        ("a.pcd", PCD.replace("POINTS 2", "POINTS 9999999999").encode(), "limit"),
        ("a.pcd", b"", "no DATA line"),
        ("a.bin", bytes(17), "17 bytes"),
        ("a.bin", np.tile(np.float32([1.5, 2.5, 3.5, 0.5, 7]), 4).tobytes(), "five values"),
        ("a.bag", b"junk", "cannot read it as a bag"),
        ("a.mcap", b"", "cannot read it as a bag"),
        ("a.json", b"[1]", "not an Autoferry"),
        ("a.xyz", b"", "expected a bag"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        first_scan(tmp_path / name)


def test_a_folder_is_read_in_natural_order_under_the_rig_s_name(tmp_path):
    for number in (10, 9, 100):
        np.float32([number, 0, 0, 0]).tofile(tmp_path / f"{number}.bin")
    frames = [take.frame for take in open_recording(tmp_path, rig_of(mast={**LIDAR, "rate_hz": 5})).takes]
    assert [(f.stamp_ns / 1e9, f.lidar_scans[0].sensor, f.lidar_scans[0].xyz_m[0, 0]) for f in frames] == [
        (0, "mast", 9), (0.2, "mast", 10), (0.4, "mast", 100),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "stamp_ns"),
    [
        ("1655710582.37405.jpg", 1655710582374050000),
        ("a_1673400678101968885.pcd", 1673400678101968885),
        ("1655710582374.png", 1655710582374000000),
        ("1700000000_100000000.bin", 1700000000100000000),
        ("0000000012.bin", None),
    ],
)
def test_a_unix_time_in_a_name(name, stamp_ns):
    assert stamp_from_name(Path(name)) == stamp_ns


@pytest.mark.parametrize(
    ("name", "dtype", "times"),
    [
        ("t", "u4", [0, 5e7, 1e8]),
        ("time", "f4", [0, 0.05, 0.1]),
        ("timestamp", "f8", 1.7e9 + np.array([0, 0.05, 0.1])),
        ("timestamp", "f8", 1.7e18 + np.array([0, 5e7, 1e8])),
    ],
)
def test_point_times_in_any_unit_give_the_same_offsets(name, dtype, times):
    cloud = np.ones(3, [("x", "f4"), ("y", "f4"), ("z", "f4"), (name, dtype)])
    cloud[name] = times
    np.testing.assert_allclose(
        scan_from_cloud(cloud, SensorKind.LIDAR, "a", 17 * 10**17).time_offset_s, [0, 0.05, 0.1], atol=1e-5
    )


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        f"Radar log\n\n{CSV.upper()},,\n",
        CSV.replace(",", "\t"),
    ],
)
def test_a_table_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    columns = read_columns(tmp_path / "a.csv", ["x", "doppler"], ["power"])
    assert {name: values.tolist() for name, values in columns.items()} == {"x": [1.5, 4], "doppler": [-3, 6]}


def test_a_bad_cell_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(CSV.replace("6", "n/a"))
    with pytest.raises(InputError, match="line 3: doppler is 'n/a'"):
        read_columns(tmp_path / "a.csv", ["x", "doppler"])


PLY = (
    "ply\nformat {} 1.0\ncomment a scan\nelement camera 1\nproperty uchar id\nelement vertex 2\nproperty double x\n"
    "property float32 y\nproperty float z\nproperty uchar scalar_Intensity\nelement face 0\n"
    "property list uchar int vertex_indices\nend_header\n"
)


def ply(form):
    if form == "ascii":
        return f"{PLY.format(form)}9\n1 2 3 7\n4 5 6 8\n".encode()
    order = "<" if "little" in form else ">"
    return PLY.format(form).encode() + struct.pack(f"{order}BdffBdffB", 9, 1, 2, 3, 7, 4, 5, 6, 8)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_whole_and_cut_short(tmp_path, form):
    (tmp_path / "a.ply").write_bytes(ply(form).replace(b"\n", b"\r\n") if form == "ascii" else ply(form))
    scan = first_scan(tmp_path / "a.ply")
    assert (scan.xyz_m.tolist(), scan.intensity.tolist()) == ([[1, 2, 3], [4, 5, 6]], [7, 8])
    (tmp_path / "a.ply").write_bytes(ply(form)[:-8])
    with pytest.raises(InputError, match="says 2 points and it holds 1"):
        first_scan(tmp_path / "a.ply")


def test_a_stretch_of_a_folder_whose_last_scan_is_cut_short(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.pcd").write_text(PCD[: -6 if number == 5 else None])
    recording = open_recording(tmp_path, rig_of(mast={**LIDAR, "topic_units": "cm"}), start_s=0.2)
    frames = [take.frame for take in recording.takes]
    assert [frame.stamp_ns / 1e8 for frame in frames] == [2, 3, 4] and "5.pcd" in recording.notes[-1]
    np.testing.assert_allclose(frames[0].lidar_scans[0].xyz_m[0], [0.01, 0.02, 0.03], rtol=1e-6)


def kitti(folder, rotation):
    for name in ("velodyne", "image_2"):
        (folder / name).mkdir()
    for number in range(4):
        np.float32([5, 0, 0, 0]).tofile(folder / f"velodyne/{number}.bin")
        Image.new("RGB", (64, 48)).save(folder / f"image_2/{number}.png")
    (folder / "calib.txt").write_text(f"P2: 50 0 32 0 0 50 24 0 0 0 1 0\nTr: {rotation}\n")
    return folder


def test_a_stretch_of_a_data_set(tmp_path):
    takes = open_recording(kitti(tmp_path, "0 -1 0 0 0 0 -1 0 1 0 0 0"), start_s=0.1, duration_s=0.15).takes
    assert [take.frame.stamp_ns / 1e8 for take in takes] == [1, 2]


@pytest.mark.parametrize("rotation", ["0 1 0 0 0 0 -1 0 1 0 0 0", "0 -2 0 0 0 0 -1 0 1 0 0 0"])
def test_a_matrix_that_is_no_rotation(tmp_path, rotation):
    with pytest.raises(InputError, match=r"calib\.txt: .*not a rotation"):
        next(open_recording(kitti(tmp_path, rotation)).takes)
