"""Association costs from the recurrent networks, and the networks' state for each target.

A missed target's state is not updated: its appearance is kept, and its motion is extrapolated over the longer step.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.engines.ran import MIN_STEP_S, Ran, Rans
from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.config import Association
from masthead.perception.records import Rows
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.measuring import OUTLINE, Measurement, Objects
from masthead.perception.tracking.recurrent import Memories
from masthead.perception.vectors import as_pairs

_MAX_APPEARANCE_COST = 2.0  # appearance decides between similar costs, and never outweighs position
_MOTION_SHARE = 0.5  # of the position cost; the rest comes from the Kalman filter
_SIZE_FLOOR_M, _CERTAIN = 0.5, 1.001  # They keep the logarithms of a size and of a noise finite.


class Features(NamedTuple):
    """The inputs to one network from some of a list of objects, each with its noise."""

    which: Ints
    """Their places in that list."""
    values: Floats
    noise: Floats


def shape_features(objects: Objects, indices: Ints) -> Features | None:
    which, values, noise = np.empty(len(indices), np.int64), np.empty((len(indices), 3)), np.empty(len(indices))
    count = _shape_features(objects.rows, indices, which, values, noise)
    return Features(which[:count], values[:count], noise[:count]) if count else None


def looks_features(objects: Objects, indices: Ints) -> Features | None:
    fused = objects.fused
    if not (found := {k: best for k, index in enumerate(indices.tolist()) if (best := fused[index].recognition)}):
        return None
    values = np.array([each.appearance for each in found.values()], np.float64)
    return Features(np.array(list(found)), values, np.array([_CERTAIN - each.existence for each in found.values()]))


class LearnedAssociation:
    def __init__(self, rans: Rans | None, association: Association) -> None:
        names = {"kalman": (), "motion": ("motion",), "appearance": ("shape", "looks")}.get(association)
        self._rans: dict[str, Ran] = {
            name: ran for name, ran in (vars(rans) if rans else {}).items() if names is None or name in names
        }
        self._memories: dict[str, Memories] = {}
        self._last_s, self._last_m = np.empty(0), np.empty(0, np.complex128)
        """The time and position of each target's last measurement, for the motion network."""

    def change_world(self) -> None:
        self._last_s.fill(math.nan)

    def keep(self, rows: Ints) -> None:
        """Follows `Targets.keep`."""
        self._last_s, self._last_m = self._last_s[rows], self._last_m[rows]
        for memories in self._memories.values():
            memories.keep(rows)

    def costs(self, objects: Objects, candidates: Pairs, costs: Floats) -> Floats:
        """The candidates' costs, adjusted by the networks. Pairs that compete with no other pair are skipped."""
        if not self._memories:
            return costs
        rows, indices = candidates
        contested, adjusted = (np.bincount(rows)[rows] + np.bincount(indices)[indices] > 2).nonzero()[0], costs.copy()
        for name, memories in self._memories.items() if len(contested) else ():
            if not (features := self._features(name, objects, candidates.where(contested))):
                continue
            at = contested[features.which]
            surprise = memories.surprise(rows[at], features.values, objects.rows["time_s"][indices[at]])
            if name == "motion":  # The error of a position is that of a velocity times the step, on each of two axes.
                extra = _MOTION_SHARE * (surprise.own + 2 * np.log(surprise.step_s) - costs[at])
            else:
                log_ratio = surprise.own - surprise.stranger
                extra = np.minimum(np.maximum(log_ratio, -_MAX_APPEARANCE_COST), _MAX_APPEARANCE_COST)
            extra[np.isnan(extra)] = 0.0
            adjusted[at] += extra
        return adjusted

    def learn(self, objects: Objects, hits: Pairs, target_count: int) -> None:
        """Updates the networks' state for each target that was detected. New targets have the last rows."""
        if added := target_count - len(self._last_s):
            self._last_s = np.concatenate([self._last_s, np.full(added, math.nan)])
            self._last_m = np.concatenate([self._last_m, np.zeros(added)])
            for memories in self._memories.values():
                memories.add(added)
        for name, ran in self._rans.items():
            if features := self._features(name, objects, hits):
                if name not in self._memories:
                    self._memories[name] = Memories(ran, features.values.shape[1], target_count)
                rows, indices = hits.where(features.which)
                self._memories[name].learn(rows, features.values, features.noise, objects.rows["time_s"][indices])
        if "motion" in self._rans:
            self._last_s[hits.rows] = objects.rows["time_s"][hits.indices]
            self._last_m[hits.rows] = objects.rows["center_m"][hits.indices]

    def _features(self, name: str, objects: Objects, pairs: Pairs) -> Features | None:
        if name != "motion":
            return (shape_features if name == "shape" else looks_features)(objects, pairs.indices)
        if not len(which := (~np.isnan(self._last_s[pairs.rows])).nonzero()[0]):
            return None
        rows, measured = pairs.rows[which], objects.rows.take(pairs.indices[which])
        step_s = np.maximum(measured["time_s"] - self._last_s[rows], MIN_STEP_S)
        velocities_mps = as_pairs((measured["center_m"] - self._last_m[rows]) / step_s)
        return Features(which, velocities_mps, (measured["xx_m2"] + measured["yy_m2"]) / step_s**2)


@kernel_no_alloc
def _shape_features(measured: Rows, indices: Ints, which: Ints, values: Floats, noise: Floats) -> int:
    """The logarithms of each outline's length, width and height. Returns how many outlines there are."""
    count = 0
    for k in range(len(indices)):
        seen: Measurement = measured[indices[k]]
        if seen.shape == OUTLINE and not math.isnan(seen.top_m):
            sizes = seen.length_m, seen.width_m, max(seen.top_m, 0.0)
            for axis in range(3):
                values[count, axis] = math.log(sizes[axis] + _SIZE_FLOOR_M)
            which[count], noise[count], count = k, _CERTAIN - seen.first_existence, count + 1
    return count
