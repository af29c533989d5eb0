"""Writes the reduced copy of WaterScenes, with its rasterised radar, in the full set's layout.

python scripts/convert_waterscenes_train.py SOURCE DESTINATION
"""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

from masthead.training.data.waterscenes import CLASSES, open_waterscenes

# The copy has no calibration. These are the usual boat's, at 640 x 360, with the camera 0.11 m above the radar.
FOCAL_PX, CENTER_PX, CAMERA_ABOVE_M = 355.2, (306.4, 163.9), 0.11
LOW_RADAR_M, HIGH_RADAR_M = 0.77, 2.15  # on the two boats
SAME_OUTING_S = 900
CALIBRATION = (
    f"t_camera_radar: 1 0 0 0 0 1 0 {CAMERA_ABOVE_M} 0 0 1 0 0 0 0 1\n"
    f"t_camera_intrinsic: {FOCAL_PX} 0 {CENTER_PX[0]} 0 {FOCAL_PX} {CENTER_PX[1]} 0 0 1\n"
)


def write_radar(source, destination, name, height_m):
    (raster,) = np.load(source / "radar_map" / f"{name}.npz").values()
    row, column = np.nonzero(raster[0])
    range_m, _, doppler_mps, power_db = raster[:, row, column]
    pixels = np.column_stack([(column + 0.5) * 2, (row + 0.5) * 1.125]) - 0.5
    rays = np.column_stack([(pixels - CENTER_PX) / FOCAL_PX, np.ones(len(row))])
    xyz_m = rays * (range_m / np.linalg.norm(rays, axis=1))[:, None] - (0, CAMERA_ABOVE_M, 0)
    rows = np.column_stack([xyz_m, doppler_mps, power_db, height_m - xyz_m[:, 1]])
    header = "x,y,z,doppler,power,comp_height"
    np.savetxt(destination / "radar" / f"{name}.csv", rows, "%.3f", ",", header=header, comments="")


def radar_heights_m(source, destination, frames):
    """The copy does not say which boat took a frame. It is the one whose height fits more waterlines at that time."""
    fits = []
    for height_m in (LOW_RADAR_M, HIGH_RADAR_M):
        for frame in frames:
            write_radar(source, destination, frame["id"], height_m)
        fits.append(np.array([entry.load().drop_px is not None for entry in open_waterscenes(destination).train]))
    times_s = np.array([frame["timestamp"] for frame in frames], float)
    near = (np.abs(times_s[:, None] - times_s) < SAME_OUTING_S).astype(int)
    return np.where(near @ fits[1] > near @ fits[0], HIGH_RADAR_M, LOW_RADAR_M)


def main(source, destination):
    destination.mkdir(parents=True)
    for folder in ("radar", "calib", "detection/yolo"):
        (destination / folder).mkdir(parents=True)
    for old, new in (("image", "image"), ("semantic", "semantic/SegmentationClass")):
        shutil.copytree(source / old, destination / new, copy_function=shutil.copyfile)
    frames, boxes = (list(csv.DictReader((source / f"{n}.csv").read_text().splitlines())) for n in ("frames", "boxes"))
    lines = {frame["id"]: [] for frame in frames}
    for box in boxes:
        low, high = (np.array([box[f"x{end}"], box[f"y{end}"]], float) / (1920, 1080) for end in ("min", "max"))
        lines[box["id"]].append(" ".join(map(str, [CLASSES.index(box["class"]), *(low + high) / 2, *(high - low)])))
    for name, labels in lines.items():
        (destination / "detection/yolo" / f"{name}.txt").write_text("\n".join(labels))
        (destination / "calib" / f"{name}.txt").write_text(CALIBRATION)
    for frame, height_m in zip(frames, radar_heights_m(source, destination, frames), strict=True):
        write_radar(source, destination, frame["id"], height_m)
    for split in ("train", "val"):
        (destination / f"{split}.txt").write_text("\n".join(f["id"] for f in frames if f["split"] == split))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
