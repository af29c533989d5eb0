"""Association costs from the recurrent networks, and the networks' state for each target.

A missed target's state is not updated: its appearance is kept, and its motion is extrapolated over the longer step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.engines.ran import MIN_STEP_S, Memory, Ran, Rans, blank_memory, negative_log_likelihood
from masthead.geometry import Floats
from masthead.perception.config import Association
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Shape
from masthead.perception.tracking.association import Candidates
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.target import Target

_MAX_APPEARANCE_COST = 2.0  # appearance decides between similar costs, and never outweighs position
_MOTION_SHARE = 0.5  # of the position cost; the rest comes from the Kalman filter


@dataclass(slots=True, eq=False)
class Feature:
    """One input to an association network, with its noise."""

    values: Floats
    noise: float


def appearance_features(fused: FusedObject) -> dict[str, Feature]:
    features = {}
    if fused.shape is Shape.OUTLINE and (z_range_m := fused.z_range_m):
        sizes_m = fused.box.item(2), fused.box.item(3), max(z_range_m[1], 0.0)
        features["shape"] = Feature(
            np.array([math.log(size_m + 0.5) for size_m in sizes_m]), 1.001 - fused.parts[0].existence
        )
    if recognition := fused.recognition:
        features["looks"] = Feature(recognition.appearance, 1.001 - recognition.existence)
    return features


def motion_feature(last_position_m: Floats, measured: Measurement, step_s: float) -> Feature:
    return Feature((measured.position_m - last_position_m) / step_s, float(measured.covariance_m2.trace()) / step_s**2)


class LearnedAssociation:
    def __init__(self, rans: Rans | None, association: Association) -> None:
        names = {"kalman": (), "motion": ("motion",), "appearance": ("shape", "looks")}.get(association)
        self._rans: dict[str, Ran] = {
            name: ran for name, ran in (vars(rans) if rans else {}).items() if names is None or name in names
        }

    def costs(
        self,
        candidates: Candidates,
        targets: Sequence[Target],
        objects: Sequence[tuple[FusedObject, Measurement]],
        time_s: float,
    ) -> Floats:
        """The candidates' costs, adjusted by the networks. Pairs that compete with no other pair are skipped."""
        cost = candidates.cost.copy()
        pair_counts = (
            np.bincount(candidates.target)[candidates.target] + np.bincount(candidates.object)[candidates.object]
        )
        contested: list[int] = np.flatnonzero(pair_counts > 2).tolist() if self._rans else []
        pairs = [(k, targets[int(candidates.target[k])], *objects[int(candidates.object[k])]) for k in contested]
        features = [self._features(target, fused, measured, time_s) for _, target, fused, measured in pairs]
        for name, ran in self._rans.items():
            queries = [
                (index, *target.memories[name], feature[name].values, time_s + measured.lead_s)
                for (index, target, _, measured), feature in zip(pairs, features, strict=True)
                if name in feature and name in target.memories
            ]
            if not queries:
                continue
            index, updated_s, memories, values, measured_s = zip(*queries, strict=True)
            memory, step_s = _stacked(memories), np.maximum(np.subtract(measured_s, updated_s), MIN_STEP_S)
            errors, at = np.array(values) - memory.mean, list(index)
            if name == "motion":
                position_cost = negative_log_likelihood(errors * step_s[:, None], memory.variance(step_s) * step_s**2)
                cost[at] += _MOTION_SHARE * (position_cost - candidates.cost[at])
            else:
                log_ratio = negative_log_likelihood(errors, memory.variance(step_s)) - negative_log_likelihood(
                    errors, ran.stranger_variance
                )
                cost[at] += log_ratio.clip(-_MAX_APPEARANCE_COST, _MAX_APPEARANCE_COST)
        return cost

    def learn(self, hits: Sequence[tuple[Target, FusedObject, Measurement]], time_s: float) -> None:
        """Updates the networks' state for each target that was detected."""
        if not self._rans:
            return
        features = [self._features(target, fused, measured, time_s) for target, fused, measured in hits]
        for name, ran in self._rans.items():
            updates = [
                (hit[0], feature[name], time_s + hit[2].lead_s)
                for hit, feature in zip(hits, features, strict=True)
                if name in feature
            ]
            if not updates:
                continue
            before = [
                t.memories.get(name) or (measured_s - 1, blank_memory(feature.values))
                for t, feature, measured_s in updates
            ]
            step_s = np.maximum(
                [update[2] - previous[0] for update, previous in zip(updates, before, strict=True)], MIN_STEP_S
            )
            values, noise = (
                np.array([feature.values for _, feature, _ in updates]),
                np.array([feature.noise for _, feature, _ in updates]),
            )
            after = ran.learn(_stacked([memory for _, memory in before]), values, step_s, noise)
            for (target, _, measured_s), *parts in zip(updates, *after, strict=True):
                target.memories[name] = measured_s, Memory(*parts)
        for target, _, measured in hits:
            target.last_measured = time_s + measured.lead_s, measured.position_m

    def _features(self, target: Target, fused: FusedObject, measured: Measurement, time_s: float) -> dict[str, Feature]:
        features = appearance_features(fused) if "shape" in self._rans else {}
        if "motion" in self._rans and target.last_measured:
            step_s = max(time_s + measured.lead_s - target.last_measured[0], MIN_STEP_S)
            features["motion"] = motion_feature(target.last_measured[1], measured, step_s)
        return features


def _stacked(memories: Sequence[Memory]) -> Memory:
    return Memory(*map(np.array, zip(*memories, strict=True)))
