"""Scores a network on labelled frames: boxes by pycocotools, water by its intersection over union."""

import contextlib
import io
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Floats
from masthead.training.data.example import OBSTACLE, UNKNOWN, WATER, Example

_LOOSE_IOU = 0.25  # for comparing sources, whose makers draw boxes more or less tightly

Boxes = list[tuple[int, str, Floats, float]]
"""The frame's number, the label, the corners in pixels and the score."""


def validate(
    predict: Callable[[Example], NetworkOutput], examples: Iterable[Example], classes: Sequence[str]
) -> dict[str, float]:
    truth: Boxes = []
    found: Boxes = []
    pixels = np.zeros((UNKNOWN + 1, 2), np.int64)  # true surface class, by whether it is predicted to be water
    for number, example in enumerate(examples):
        output = predict(example)
        truth += [(number, obj.label, obj.box_px, 1.0) for obj in example.objects]
        boxes_px = output.boxes * (example.size_px * 2)
        found += [(number, classes[c], b, s) for c, b, s in zip(output.classes, boxes_px, output.scores, strict=True)]
        water = cv2.resize(output.water, example.size_px) > 0.5
        pixels += np.bincount((2 * example.surface + water).ravel(), minlength=pixels.size).reshape(pixels.shape)
    scores = box_scores(truth, found)
    if pixels[WATER].any():
        scores["water IoU"] = float(pixels[WATER, 1] / (pixels[WATER, 0] + pixels[:UNKNOWN, 1].sum()))
        scores["obstacle as water"] = float(pixels[OBSTACLE, 1] / max(pixels[OBSTACLE].sum(), 1))
    return scores


def box_scores(truth: Boxes, found: Boxes) -> dict[str, float]:
    """Return the AP scores over the classes that appear in the ground truth."""
    labels = sorted({label for _, label, _, _ in truth})
    if not labels:
        return {}
    agnostic, by_class = (_precision(truth, found, labels, classed) for classed in (False, True))
    return {
        "AP25, any class": float(_precision(truth, found, labels, False, _LOOSE_IOU).mean()),
        "AP50, any class": float(agnostic[0].mean()),
        "mAP50": float(by_class[0].mean()),
        "mAP50-95": float(by_class.mean()),
        **{f"AP50 {label}": float(by_class[0, :, index].mean()) for index, label in enumerate(labels)},
    }


def _precision(truth: Boxes, found: Boxes, labels: list[str], classed: bool, iou: float | None = None) -> Floats:
    """Return COCO's precision array: (IoU thresholds, recalls, classes)."""
    frames = [{"id": number} for number in {number for number, *_ in truth + found}]

    def as_coco(boxes: Boxes) -> Any:
        coco = COCO()
        annotations = [
            {"id": index, "image_id": number, "category_id": labels.index(label) if classed else 0, "score": score}
            | {"bbox": [*box[:2], *(box[2:] - box[:2])], "area": math.prod(box[2:] - box[:2]), "iscrowd": 0}
            for index, (number, label, box, score) in enumerate(boxes, start=1)
            if label in labels or not classed
        ]
        categories = [{"id": index} for index in range(len(labels) if classed else 1)]
        coco.dataset = {"images": frames, "categories": categories, "annotations": annotations}
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scoring = COCOeval(as_coco(truth), as_coco(found), "bbox")
        scoring.params.areaRng, scoring.params.maxDets = scoring.params.areaRng[:1], [100]
        if iou:
            scoring.params.iouThrs = np.array([iou])
        scoring.evaluate()
        scoring.accumulate()
    precision: Floats = scoring.eval["precision"][..., 0, 0]
    return precision
