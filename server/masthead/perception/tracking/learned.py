"""What the association networks remember of each target, and how well an object fits that.

A target that is missed learns nothing: its appearance is kept, and its motion is carried on over the longer step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.engines.ran import MIN_STEP_S, Memory, Ran, Rans, blank_memory, surprise
from masthead.geometry import Floats
from masthead.perception.config import Association
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Shape
from masthead.perception.tracking.association import Candidates
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.target import Target

_MAX_APPEARANCE_COST = 2.0  # appearance settles a close call; it never outweighs where things are
_MOTION_SHARE = 0.5  # of the cost of position; the rest stays the Kalman filter's


@dataclass(slots=True, eq=False)
class Cue:
    """One value for a network to learn."""

    values: Floats
    noise: float


def appearance_cues(fused: FusedObject) -> dict[str, Cue]:
    cues = {}
    if fused.shape is Shape.OUTLINE and (z_range_m := fused.z_range_m):
        sizes_m = fused.box.item(2), fused.box.item(3), max(z_range_m[1], 0.0)
        cues["shape"] = Cue(np.array([math.log(size_m + 0.5) for size_m in sizes_m]), 1.001 - fused.parts[0].existence)
    if seen := fused.recognition:
        cues["looks"] = Cue(seen.appearance, 1.001 - seen.existence)
    return cues


def motion_cue(last_place_m: Floats, measured: Measurement, step_s: float) -> Cue:
    return Cue((measured.position_m - last_place_m) / step_s, float(measured.covariance_m2.trace()) / step_s**2)


class LearnedAssociation:
    def __init__(self, rans: Rans | None, association: Association) -> None:
        names = {"kalman": (), "motion": ("motion",), "appearance": ("shape", "looks")}.get(association)
        self._rans: dict[str, Ran] = {
            name: ran for name, ran in (vars(rans) if rans else {}).items() if names is None or name in names
        }

    def weigh(
        self,
        candidates: Candidates,
        targets: Sequence[Target],
        objects: Sequence[tuple[FusedObject, Measurement]],
        time_s: float,
    ) -> Floats:
        """The candidates' costs, with the networks' say. A pair with no rival is not worth asking about."""
        cost = candidates.cost.copy()
        rivals = np.bincount(candidates.target)[candidates.target] + np.bincount(candidates.object)[candidates.object]
        contested: list[int] = np.flatnonzero(rivals > 2).tolist() if self._rans else []
        pairs = [(k, targets[int(candidates.target[k])], *objects[int(candidates.object[k])]) for k in contested]
        cues = [self._cues(target, fused, measured, time_s) for _, target, fused, measured in pairs]
        for name, ran in self._rans.items():
            asked = [
                (index, *target.memories[name], cue[name].values, time_s + measured.lead_s)
                for (index, target, _, measured), cue in zip(pairs, cues, strict=True)
                if name in cue and name in target.memories
            ]
            if not asked:
                continue
            index, learnt_s, memories, values, seen_s = zip(*asked, strict=True)
            memory, step_s = _stacked(memories), np.maximum(np.subtract(seen_s, learnt_s), MIN_STEP_S)
            errors, at = np.array(values) - memory.mean, list(index)
            if name == "motion":
                in_metres = surprise(errors * step_s[:, None], memory.variance(step_s) * step_s**2)
                cost[at] += _MOTION_SHARE * (in_metres - candidates.cost[at])
            else:
                odds = surprise(errors, memory.variance(step_s)) - surprise(errors, ran.stranger_variance)
                cost[at] += odds.clip(-_MAX_APPEARANCE_COST, _MAX_APPEARANCE_COST)
        return cost

    def learn(self, hits: Sequence[tuple[Target, FusedObject, Measurement]], time_s: float) -> None:
        if not self._rans:
            return
        cues = [self._cues(target, fused, measured, time_s) for target, fused, measured in hits]
        for name, ran in self._rans.items():
            taught = [
                (hit[0], cue[name], time_s + hit[2].lead_s) for hit, cue in zip(hits, cues, strict=True) if name in cue
            ]
            if not taught:
                continue
            before = [t.memories.get(name) or (seen_s - 1, blank_memory(cue.values)) for t, cue, seen_s in taught]
            step_s = np.maximum([now[2] - then[0] for now, then in zip(taught, before, strict=True)], MIN_STEP_S)
            values, noise = (
                np.array([cue.values for _, cue, _ in taught]),
                np.array([cue.noise for _, cue, _ in taught]),
            )
            after = ran.learn(_stacked([memory for _, memory in before]), values, step_s, noise)
            for (target, _, seen_s), *parts in zip(taught, *after, strict=True):
                target.memories[name] = seen_s, Memory(*parts)
        for target, _, measured in hits:
            target.last_seen = time_s + measured.lead_s, measured.position_m

    def _cues(self, target: Target, fused: FusedObject, measured: Measurement, time_s: float) -> dict[str, Cue]:
        cues = appearance_cues(fused) if "shape" in self._rans else {}
        if "motion" in self._rans and target.last_seen:
            step_s = max(time_s + measured.lead_s - target.last_seen[0], MIN_STEP_S)
            cues["motion"] = motion_cue(target.last_seen[1], measured, step_s)
        return cues


def _stacked(memories: Sequence[Memory]) -> Memory:
    return Memory(*map(np.array, zip(*memories, strict=True)))
