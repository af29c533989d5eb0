"""Writes unlabelled images as a model-labelled YOLO folder: boxes by DETR, and their masks and the water's by SAM 2.1.

    pip install ".[teachers]"
    python scripts/label_with_teachers.py IMAGES DESTINATION --every 12 --licence MIT

Both teachers are Apache-2.0. The foot of each image must be mostly water. Look at the result before training on it.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
import yaml
from transformers import DetrForObjectDetection, Sam2Model

DETR = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
SAM = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
CLASS_OF_COCO = {"boat": "boat", "person": "sailor"}
CLASSES = list(CLASS_OF_COCO.values())
MIN_SCORE, NMS_IOU = 0.7, 0.4
DETR_WIDTH_PX, SAM_SIDE_PX = 1066, 1024
# Shares of the image's width and height.
WATER_POINTS = [(x, 0.95) for x in (0.1, 0.3, 0.5, 0.7, 0.9)] + [(x, 0.8) for x in (0.3, 0.5, 0.7, 0.9)]
SKY_POINTS = [(x, 0.1) for x in (0.2, 0.5, 0.8)]


def normalized(rgb, size_px):
    levels = (cv2.resize(rgb, size_px, interpolation=cv2.INTER_CUBIC) / 255 - (0.485, 0.456, 0.406)) / (
        0.229,
        0.224,
        0.225,
    )
    return torch.tensor(levels, dtype=torch.float32).permute(2, 0, 1)[None]


def detect(detr, rgb):
    """Return each object's class number, and its corners as shares of the image. The largest comes first."""
    output = detr(normalized(rgb, (DETR_WIDTH_PX, DETR_WIDTH_PX * rgb.shape[0] // rgb.shape[1])))
    shares, (middles, sizes) = output.logits[0].softmax(-1), output.pred_boxes[0].split(2, -1)
    corners, found = torch.cat([middles - sizes / 2, middles + sizes / 2], -1).clamp(0, 1), []
    for number, name in enumerate(CLASS_OF_COCO):
        scores = shares[:, detr.config.label2id[name]]
        kept = cv2.dnn.NMSBoxes(torch.cat([corners[:, :2], sizes], -1).tolist(), scores.tolist(), MIN_SCORE, NMS_IOU)
        found += [(number, corners[index].numpy()) for index in kept]
    return sorted(found, key=lambda one: -np.prod(one[1][2:] - one[1][:2]))


def segment(sam, rgb, boxes):
    """Return each pixel's object, counted from 1, and the water mask."""
    embeddings = sam.get_image_embeddings(normalized(rgb, (SAM_SIDE_PX, SAM_SIDE_PX)))

    def mask(**prompts):
        logits = sam(image_embeddings=embeddings, multimask_output=False, **prompts).pred_masks[0, 0, 0]
        return cv2.resize(logits.numpy(), rgb.shape[1::-1]) > 0

    objects = np.zeros(rgb.shape[:2], np.uint8)
    for number, box in enumerate(boxes, start=1):
        objects[mask(input_boxes=torch.tensor(box * SAM_SIDE_PX)[None, None])] = number
    wet = [
        point for point in WATER_POINTS if not any((box[:2] < point).all() and (point < box[2:]).all() for box in boxes)
    ]
    points = torch.tensor([*wet, *SKY_POINTS])[None, None] * SAM_SIDE_PX
    water = mask(input_points=points, input_labels=torch.tensor([[[1] * len(wet) + [0] * len(SKY_POINTS)]]))
    return objects, water & (objects == 0)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--every", type=int, default=1, help="label one image in this many")
    parser.add_argument("--licence", required=True, help="the images' licence")
    arguments = parser.parse_args()
    detr = DetrForObjectDetection.from_pretrained(DETR[0], revision=DETR[1])
    sam = Sam2Model.from_pretrained(SAM[0], revision=SAM[1])
    destination = arguments.destination
    for folder in ("images", "labels", "objects", "water"):
        (destination / folder).mkdir(parents=True, exist_ok=True)
    about = {"names": CLASSES, "licence": arguments.licence, "labels": f"model-labelled, by {DETR[0]} and {SAM[0]}"}
    (destination / "data.yaml").write_text(yaml.safe_dump(about))
    for image in sorted(arguments.images.glob("*.jpg"))[:: arguments.every]:
        rgb = cv2.imread(str(image), cv2.IMREAD_COLOR_RGB)
        found = detect(detr, rgb)
        objects, water = segment(sam, rgb, [box for _, box in found])
        lines = [" ".join(map(str, [number, *(box[:2] + box[2:]) / 2, *(box[2:] - box[:2])])) for number, box in found]
        (destination / "images" / image.name).write_bytes(image.read_bytes())
        (destination / "labels" / f"{image.stem}.txt").write_text("\n".join(lines))
        cv2.imwrite(str(destination / "objects" / f"{image.stem}.png"), objects)
        cv2.imwrite(str(destination / "water" / f"{image.stem}.png"), water * np.uint8(255))


if __name__ == "__main__":
    main()
