"""Real scans with labelled boxes: KITTI's object set, SUSTechPOINTS, and nuScenes as mmdetection3d lists it.

They are from roads, so the road is cut away first, as calm water would be. Their makers labelled only some
kinds of object, so a detection that lies on none of them is not counted.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from masthead.client.yaml_file import read_text
from masthead.evaluation.case import UNLABELLED, Case
from masthead.geometry import Flags, Floats, Ints, planar_rotation
from masthead.messages import Frame, InputError, LidarScan, Rig
from masthead.recordings.calibrated import read_matrices
from masthead.recordings.kitti import camera_from_lidar
from masthead.recordings.loose_files import files_in
from masthead.recordings.scan_files import read_cloud

_RIG = Rig.from_dict({"sensors": {"lidar": {"kind": "lidar", "position_m": [0, 0, 1.9]}}})
_BOX_SLACK_M = 0.1
_ROAD_M = 0.3
_WIDEST_OBJECT_M = 7
_HALF_SIDE_M = 120

_Boxes = list[list[float]]  # centre x, y, z; length, width, height; yaw


def labelled_cases(folder: Path) -> Iterator[Case]:
    """Yield a case for each labelled scan in the folder. Raises InputError."""
    for scan, labels in _files(folder):
        try:
            boxes = np.array(_read_boxes(scan, labels), np.float64).reshape(-1, 7)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, StopIteration) as error:
            raise InputError(str(labels), f"cannot read its boxes: {error!r}") from None
        cloud = read_cloud(scan)
        xyz_m = np.column_stack([cloud[axis] for axis in "xyz"]).astype(np.float32)
        xyz_m = xyz_m[np.isfinite(xyz_m).all(axis=1)]
        xyz_m = xyz_m[_above_road(xyz_m)]
        frame = Frame.of(0, [LidarScan("lidar", 0, xyz_m)])
        yield Case(_RIG, frame, _sources(xyz_m, boxes), boxes[:, :2], frozenset(), complete=False)


def _files(folder: Path) -> list[tuple[Path, Path]]:
    """Each scan with the file that holds its boxes."""
    pairs = [(scan, folder / "label_2" / f"{scan.stem}.txt") for scan in files_in(folder / "velodyne", [".bin"])]
    pairs += [(scan, folder / "label" / f"{scan.stem}.json") for scan in files_in(folder / "lidar", [".pcd"])]
    pairs += [(scan, folder / "info.json") for scan in files_in(folder, [".bin"])]
    labelled = [(scan, labels) for scan, labels in pairs if labels.is_file()]
    if not labelled:
        raise InputError(str(folder), "expected velodyne/ with label_2/, lidar/ with label/, or scans with info.json")
    return labelled


def _read_boxes(scan: Path, labels: Path) -> _Boxes:
    if labels.suffix == ".txt":
        return _kitti_boxes(labels)
    content = json.loads(labels.read_bytes())
    if isinstance(content, dict):
        entry = next(e for e in content["data_list"] if Path(e["lidar_points"]["lidar_path"]).name == scan.name)
        return [instance["bbox_3d"][:7] for instance in entry["instances"]]
    poses = [item["psr"] for item in content]
    return [
        [*(pose[part][axis] for part in ("position", "scale") for axis in "xyz"), pose["rotation"]["z"]]
        for pose in poses
    ]


def _kitti_boxes(labels: Path) -> _Boxes:
    transform = camera_from_lidar(read_matrices(labels.parents[1] / "calib" / labels.name))
    boxes = []
    for kind, *values in filter(None, map(str.split, read_text(labels).splitlines())):
        height_m, width_m, length_m, x_m, y_m, z_m, turn_rad = map(float, values[7:14])
        if kind != "DontCare":
            center_m = np.linalg.solve(transform[:, :3], [x_m, y_m - height_m / 2, z_m] - transform[:, 3])
            boxes.append([*center_m, length_m, width_m, height_m, -turn_rad - math.pi / 2])
    return boxes


def _above_road(xyz_m: Floats) -> Flags:
    """Flag the points above the road.

    The road is the morphological opening of each square metre's lowest return, which follows slopes and passes under
    cars.
    """
    cells = tuple(np.clip(xyz_m[:, :2] + _HALF_SIDE_M, 0, 2 * _HALF_SIDE_M - 1).astype(int).T)
    lowest_m = np.full((2 * _HALF_SIDE_M,) * 2, np.inf)
    np.minimum.at(lowest_m, cells, xyz_m[:, 2])
    eroded_m = minimum_filter(lowest_m, _WIDEST_OBJECT_M)
    above: Flags = xyz_m[:, 2] > maximum_filter(eroded_m, _WIDEST_OBJECT_M)[cells] + _ROAD_M
    return above


def _sources(xyz_m: Floats, boxes: Floats) -> Ints:
    sources = np.full(len(xyz_m), UNLABELLED)
    for index, box in enumerate(boxes):
        offsets_m = xyz_m - box[:3]
        offsets_m[:, :2] = offsets_m[:, :2] @ planar_rotation(box[6])
        sources[np.all(np.abs(offsets_m) < box[3:6] / 2 + _BOX_SLACK_M, axis=1)] = index
    return sources
