"""`masthead replay` on real recordings, through a real daemon, against their makers' labels."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from tests.support import masthead, read_scenes


@pytest.fixture
def replay(daemon, data, tmp_path):
    def run(name, *options):
        out, picture = tmp_path / "scenes.jsonl", tmp_path / "picture.png"
        result = masthead(
            "replay", data / name, "--server", daemon.address, "--out", out, "--picture", picture, *options
        )
        assert result.returncode == 0, result.stderr
        assert "0 dropped, 0 refused" in result.stdout and "Bad samples" not in result.stdout
        assert Image.open(picture).height == 700
        return read_scenes(out)

    return run


def xy(point):
    return np.array([point["x"], point["y"]])


def overlap(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def kitti_objects(folder, name):
    """The centre, the number of points and the image box of each label."""
    lines = (line.split() for line in (folder / f"calib/{name}.txt").read_text().splitlines() if line)
    calibration = {key: np.array(values, float) for key, *values in lines}
    transform = calibration["R0_rect:"].reshape(3, 3) @ calibration["Tr_velo_to_cam:"].reshape(3, 4)
    points = (
        np.fromfile(folder / f"velodyne/{name}.bin", np.float32).reshape(-1, 4)[:, :3] @ transform[:, :3].T
        + transform[:, 3]
    )
    for kind, *values in (line.split() for line in (folder / f"label_2/{name}.txt").read_text().splitlines()):
        *box, height, width, length, x, y, z, yaw = map(float, values[3:])
        dx, dy, dz = (points - [x, y - height / 2, z]).T
        along, across = dx * np.cos(yaw) - dz * np.sin(yaw), dx * np.sin(yaw) + dz * np.cos(yaw)
        inside = (abs(along) < length / 2) & (abs(across) < width / 2) & (abs(dy) < height / 2)
        if kind != "DontCare":
            yield (
                np.linalg.solve(transform[:, :3], [x, y, z] - transform[:, 3])[:2],
                length,
                inside.sum(),
                np.array(box),
            )


def test_kitti_objects_are_detected_and_their_boxes_land_on_them(replay, data):
    checked = 0
    for name, scene in zip(["000001", "000002"], replay("kitti-object"), strict=True):
        for center_m, length_m, count, box in kitti_objects(data / "kitti-object", name):
            if count >= 50:
                ranged = [found for found in scene["detections"] if "top_m" in found]
                nearest = min(ranged, key=lambda found: np.linalg.norm(xy(found["position"]) - center_m))
                assert (
                    np.linalg.norm(xy(nearest["position"]) - center_m) < length_m / 2 + 0.3
                )  # only its near end is seen
                assert (
                    overlap(box, np.array([nearest["image_box"][key] for key in ("x_min", "y_min", "x_max", "y_max")]))
                    > 0.5
                )
                checked += 1
    assert checked == 3


def test_waterscenes_boats_get_radar_detections(replay, data):
    scenes, tables = replay("waterscenes-raw"), sorted((data / "waterscenes-raw/radar").glob("*.csv"))
    found = []
    for scene, table in zip(scenes, tables, strict=True):
        assert int(scene["stamp_ns"]) / 1e9 == pytest.approx(float(table.stem), abs=1e-5)
        outlines = [
            np.array([*map(xy, found["outline"])]) for found in scene["detections"] if "radar" in found["sensors"]
        ]
        boats = {}
        for row in csv.DictReader(table.read_text().splitlines()):
            if float(row["label"]) in (3, 4, 5, 6):
                boats.setdefault((row["label"], row["instance"]), []).append((float(row["z"]), -float(row["x"])))
        for points_m in map(np.array, boats.values()):
            covered = [
                np.all((points_m > outline.min(0) - 0.1) & (points_m < outline.max(0) + 0.1), 1) for outline in outlines
            ]
            found.append(np.any(covered, axis=0).mean() >= 0.5)
    print(f"{sum(found)} of {len(found)} boats")
    assert len(found) == 37 and all(found)


def test_both_autoferry_vessels_are_tracked(replay, data):
    scenes = replay("autoferry/scenario2")
    truth = [
        vessel
        for scan in json.loads((data / "autoferry/scenario2/scenario2_groundTruth.json").read_text())
        for vessel in scan
    ]
    for vessel_id in (1, 2):
        time_s, north_m, east_m = np.array(
            sorted((v["time"], *v["position"][:2]) for v in truth if v["targetID"] == vessel_id)
        ).T
        tracked = []
        for scene in scenes:
            place_m = [np.interp(int(scene["stamp_ns"]) / 1e9, time_s, axis) for axis in (east_m, north_m)]
            tracks = [track for track in scene["tracks"] if track["state"] != "TRACK_STATE_TENTATIVE"]
            if np.linalg.norm(xy(scene["own_ship"]["world_from_body"]["translation_m"]) - place_m) < 200:
                tracked.append(any(np.linalg.norm(xy(track["position"]) - place_m) < 25 for track in tracks))
        print(f"vessel {vessel_id}: {np.mean(tracked):.0%} of {len(tracked)} scenes")
        assert np.mean(tracked) > 0.85


def test_the_ouster_mcap_gives_a_scene_for_each_cloud(replay):
    scenes = replay("ros2-mcap/ouster_os1_ros1profile.mcap")
    assert [int(scene["stamp_ns"]) // 10**8 for scene in scenes] == [15880750386, 15880750387]
    assert all(scene["detections"] and scene["source"] == "SOURCE_REPLAY" for scene in scenes)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("kitti-sequence", 4),
        ("coastal-images", 6),
        ("lidar-scans/velodyne_vlp16_nebula.pcd", 1),
        ("ros1-bags/ti_mmwave_imu.bag", 412),
    ],
)
def test_other_sources_lose_no_frame(replay, name, count):
    assert len(replay(name, "--model", "none")) == count
