"""Saliency's contours against the plain box, on WaterScenes' masks, from boxes loosened by 5 to 30% a side.

It was tuned on the training split, so the validation split is the one to quote. No waterline is given.
"""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from masthead.evaluation.scene_checks import fill, iou
from masthead.perception.camera.saliency import salient_contours

FOLDER = Path(__file__).parents[2] / "shared/data/waterscenes-train"
CLASSES = ["pier", "buoy", "sailor", "ship", "boat", "vessel", "kayak"]
MIN_SIDE_PX = 8


def rectangle(box_px, shape):
    return fill(box_px[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2), shape)


def main():
    rng, rows = np.random.default_rng(1), {"train": [], "val": []}
    splits = {row["id"]: row["split"] for row in csv.DictReader((FOLDER / "frames.csv").read_text().splitlines())}
    for row in csv.DictReader((FOLDER / "boxes.csv").read_text().splitlines()):
        box_px = np.array([float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")]) / 3
        size_px = box_px[2:] - box_px[:2]
        classes = np.asarray(Image.open(FOLDER / f"semantic/{row['id']}.png"))
        truth = (classes == CLASSES.index(row["class"]) + 1) & rectangle(box_px, classes.shape)
        if size_px.min() < MIN_SIDE_PX or not truth.any():
            continue
        loose_px = np.clip(box_px + np.r_[-size_px, size_px] * rng.uniform(0.05, 0.3, 4), 0, [639, 359] * 2)
        (contour_px,) = salient_contours(np.asarray(Image.open(FOLDER / f"image/{row['id']}.jpg")), loose_px[None])
        plain = rectangle(loose_px, truth.shape)
        found = plain if contour_px is None else fill(contour_px, truth.shape)
        rows[splits[row["id"]]].append((iou(truth, plain), iou(truth, found), contour_px is None))
    for split, figures in rows.items():
        box, contour, failed = np.mean(figures, axis=0)
        print(
            f"{split}: {len(figures)} objects, box IoU {box:.3f}, contour IoU {contour:.3f}, box kept for {failed:.0%}"
        )


if __name__ == "__main__":
    main()
