"""Writes the RoboBoat buoys at their true shape, as one class, with water masks that a rule can be sure of.

    python scripts/convert_roboboat.py SOURCE DESTINATION

The lake's far shore is a straight line. Well below it is water, well above it is not, and between is left unknown.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import yaml

SIZE_PX = 640, 360
SIGNS = ("blue-cross", "red-dot", "yellow-duck")
OPEN_LAKE = "feb6"
BURNT_OUT = 200
ABOVE_PX, BELOW_PX = 30, 16


def water_mask(bgr):
    """The shore is the lowest line that has nearly the most edge along it."""
    grey = cv2.blur(np.sqrt(bgr.astype(np.float32).mean(axis=2)), (9, 3))
    edges = np.abs(np.gradient(grey, axis=0)).clip(0, 0.5)
    columns, middles = np.arange(0, SIZE_PX[0], 8), np.arange(40, SIZE_PX[1] - 40)
    slopes = np.linspace(-0.4, 0.4, 161)
    rows = middles[:, None, None] + slopes[:, None] * (columns - SIZE_PX[0] / 2)
    strength = edges[rows.astype(int).clip(0, SIZE_PX[1] - 1), columns].mean(axis=2)
    best, slope = np.unravel_index(strength.argmax(), strength.shape)
    near = strength[best : best + 20, slope]
    middle = middles[best + np.flatnonzero(near > 0.8 * near[0])[-1]]
    below_px = np.arange(SIZE_PX[1])[:, None] - middle - slopes[slope] * (np.arange(SIZE_PX[0]) - SIZE_PX[0] / 2)
    return np.select([below_px > BELOW_PX, below_px < -ABOVE_PX], [255, 0], 128).astype(np.uint8)


def main(source, destination):
    names = yaml.safe_load((source / "data.yaml").read_text())["names"]
    for folder in ("images", "labels", "water"):
        (destination / folder).mkdir(parents=True, exist_ok=True)
    (destination / "data.yaml").write_text("names: [buoy]\nlicence: CC-BY-4.0\n")
    images = sorted((source / "images").glob("*.jpg"))
    labels = [(source / "labels" / f"{image.stem}.txt").read_text().splitlines() for image in images]
    boxes = [[line.split(maxsplit=1) for line in lines if line] for lines in labels]
    signed = [any(names[int(index)] in SIGNS for index, _ in found) for found in boxes]
    for number, image in enumerate(images):
        bgr = cv2.resize(cv2.imread(str(image)), SIZE_PX, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(destination / "images" / image.name), bgr)
        buoys = [f"0 {box}" for index, box in boxes[number] if names[int(index)] not in SIGNS]
        (destination / "labels" / f"{image.stem}.txt").write_text("\n".join(buoys))
        # Signs stand on docks, which have no boxes and are not water.
        if image.name.startswith(OPEN_LAKE) and not any(signed[number - 1 : number + 2]) and bgr.mean() < BURNT_OUT:
            cv2.imwrite(str(destination / "water" / f"{image.stem}.png"), water_mask(bgr))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
