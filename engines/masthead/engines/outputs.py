"""Decodes the network's output tensors into objects, a water map and a depth map."""

from dataclasses import dataclass

import cv2
import numpy as np

from masthead.engines.runner import Tensors, require_finite
from masthead.geometry import Flags, Floats, Floats32, Ints

_MIN_EXISTENCE = 0.1
_MAX_CANDIDATES = 1000
_MAX_OBJECTS = 200
_NMS_IOU = 0.5
_VOTING_IOU = 0.6
_NESTED_FRACTION = 0.7  # of the smaller box's area that lies inside the larger
_DUPLICATE_SCORE_RATIO = 0.6


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    """One image's objects, water and depth. The maps cover the whole image, each at its own size."""

    boxes: Floats
    """(n, 4): left, top, right and bottom, as fractions of the image's width and height."""
    existence: Floats  # (n,)
    class_shares: Floats  # (n, classes)
    appearance: Floats  # (n, size), of unit length
    water: Floats32
    """The probability that each cell shows water."""
    log_drop: Floats32
    """The logarithm of the drop (depth.py), as a fraction of the image's height."""
    log_drop_sigma: Floats32

    @property
    def classes(self) -> Ints:
        best: Ints = self.class_shares.argmax(axis=1)
        return best

    @property
    def scores(self) -> Floats:
        """The confidence that there is an object, and that it is of its likeliest class."""
        scores: Floats = self.existence * self.class_shares.max(axis=1)
        return scores


def read_outputs(tensors: Tensors, input_px: tuple[int, int], fitted_px: tuple[int, int]) -> NetworkOutput:
    """Decodes the tensors of an image that fills `fitted_px` of the input. The result shares no memory with them."""
    require_finite(tensors)
    boxes_px, existence, class_shares = _decode_objects(tensors)
    boxes = np.clip(boxes_px / (fitted_px * 2), 0, 1)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)

    def unpadded(cells: Floats32) -> Floats32:
        rows, columns = (
            max(round(n * fitted_px[k] / input_px[k]), 1) for n, k in zip(cells.shape, (1, 0), strict=True)
        )
        return cells[:rows, :columns].copy()

    return NetworkOutput(
        boxes[inside],
        existence[inside],
        class_shares[inside],
        _appearance(tensors["appearance"][0], (boxes_px[inside, :2] + boxes_px[inside, 2:]) / 2 / input_px),
        unpadded(tensors["water"][0]),
        unpadded(tensors["log_drop"][0]) - np.log(np.float32(fitted_px[1])),
        unpadded(tensors["log_drop_sigma"][0]),
    )


def overlaps(a: Floats, b: Floats) -> Floats:
    """The intersection over union of each box of `a` (n, 4) with each of `b` (m, 4)."""
    (left, top, right, bottom), (lefts, tops, rights, bottoms) = a.T[..., None], np.ascontiguousarray(b.T)
    width = np.maximum(np.minimum(right, rights) - np.maximum(left, lefts), 0)
    shared = width * np.maximum(np.minimum(bottom, bottoms) - np.maximum(top, tops), 0)
    areas = (right - left) * (bottom - top) + (rights - lefts) * (bottoms - tops)
    iou: Floats = shared / np.maximum(areas - shared, 1e-12)
    return iou


def _decode_objects(tensors: Tensors) -> tuple[Floats, Floats, Floats]:
    """Applies non-maximum suppression, then box voting: a weighted mean over the anchors that overlap a kept one."""
    existence = tensors["existence"][0]
    found = np.flatnonzero(existence >= _MIN_EXISTENCE)
    found = found[np.argsort(-existence[found], kind="stable")[:_MAX_CANDIDATES]]
    existence, boxes_px = existence[found].astype(np.float64), tensors["boxes"][0, found].astype(np.float64)
    corner_and_size = np.hstack([boxes_px[:, :2], boxes_px[:, 2:] - boxes_px[:, :2]])
    kept = cv2.dnn.NMSBoxes(corner_and_size, existence, 0.0, _NMS_IOU)  # type: ignore[arg-type]
    best = np.array(kept, np.intp)[:_MAX_OBJECTS]
    best = best[~_nested_duplicates(boxes_px[best], existence[best], tensors["classes"][0, found[best]].argmax(axis=1))]
    votes = (overlaps(boxes_px[best], boxes_px) > _VOTING_IOU) * existence**2
    votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)
    return votes @ boxes_px, existence[best], votes @ tensors["classes"][0, found]


def _nested_duplicates(boxes_px: Floats, existence: Floats, classes: Ints) -> Flags:
    """Flags each box that lies inside or around a box of the same class with a much higher score."""
    iou, areas = overlaps(boxes_px, boxes_px), np.prod(boxes_px[:, 2:] - boxes_px[:, :2], axis=1)
    nested = iou * (areas[:, None] + areas) > _NESTED_FRACTION * (1 + iou) * np.minimum(areas[:, None], areas)
    weaker = existence[:, None] < _DUPLICATE_SCORE_RATIO * existence
    return np.asarray((nested & weaker & (classes[:, None] == classes)).any(axis=1))


def _appearance(vectors: Floats32, centers: Floats) -> Floats:
    """Samples the embedding map at each box's centre, and normalises the vectors."""
    _, rows, columns = vectors.shape
    column, row = np.clip(centers * (columns, rows), 0, (columns - 1, rows - 1)).astype(np.intp).T
    picked: Floats = vectors[:, row, column].T.astype(np.float64)
    picked /= np.maximum(np.linalg.norm(picked, axis=1, keepdims=True), 1e-9)
    return picked
