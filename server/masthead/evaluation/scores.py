"""Precision, recall, AP and position error, overall and by range band and condition."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, precision_recall_fscore_support

from masthead.evaluation.matching import Outcome
from masthead.geometry import Floats

_BAND_EDGES_M = (0, 20, 40, 60, 80, math.inf)


@dataclass(frozen=True)
class Score:
    """Detection scores. A score is None if there is no data to compute it from."""

    objects: int
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None
    whole_share: float | None
    position_rmse_m: float | None
    small_false_detections: int
    small_objects: int = 0
    small_apart_share: float | None = None


def score(outcomes: Sequence[Outcome]) -> Score:
    counted = [outcome for outcome in outcomes if not outcome.small]
    small_count = len(outcomes) - len(counted)
    real, found = [o.real for o in counted], [o.existence is not None for o in counted]
    if not any(real):
        return Score(0, 0.0 if counted else None, None, None, None, None, None, small_count)
    precision, recall, f1, _ = precision_recall_fscore_support(real, found, average="binary", zero_division=0)
    # scikit-learn sees only the detections and not the missed objects, so its recall is scaled by ours.
    ranking = average_precision_score(*_ranked(counted)) if recall else 0.0
    errors_m = [outcome.error_m for outcome in counted if math.isfinite(outcome.error_m)]
    apart = [bool(outcome.apart) for outcome in counted if outcome.apart is not None]
    return Score(
        objects=sum(real),
        precision=float(precision) if any(found) else None,
        recall=float(recall),
        f1=float(f1),
        average_precision=float(ranking * recall),
        whole_share=sum(outcome.whole for outcome in counted) / sum(real),
        position_rmse_m=math.sqrt(np.mean(np.square(errors_m))) if errors_m else None,
        small_false_detections=small_count,
        small_objects=len(apart),
        small_apart_share=sum(apart) / len(apart) if apart else None,
    )


def by_range(outcomes: Sequence[Outcome]) -> dict[str, Score]:
    return {
        f"{near_m}-{far_m} m".replace("-inf", "+"): score([o for o in outcomes if near_m <= o.range_m < far_m])
        for near_m, far_m in itertools.pairwise(_BAND_EDGES_M)
    }


def by_condition(outcomes: Sequence[Outcome]) -> dict[str, Score]:
    names = sorted({name for outcome in outcomes for name in outcome.conditions})
    return {name: score([outcome for outcome in outcomes if name in outcome.conditions]) for name in names}


def curve(outcomes: Sequence[Outcome]) -> tuple[Floats, Floats]:
    """Return recall and precision as the existence threshold is lowered."""
    counted = [outcome for outcome in outcomes if not outcome.small]
    recall = score(counted).recall
    if not recall:
        return np.empty(0), np.empty(0)
    precisions, recalls, _ = precision_recall_curve(*_ranked(counted))
    return recalls * recall, precisions


def _ranked(outcomes: Sequence[Outcome]) -> tuple[list[bool], list[float]]:
    detections = [(outcome.real, outcome.existence) for outcome in outcomes if outcome.existence is not None]
    return [real for real, _ in detections], [existence for _, existence in detections]
