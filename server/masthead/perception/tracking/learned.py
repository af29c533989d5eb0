"""Association costs from the recurrent networks, and the networks' state for each target.

A missed target's state is not updated: its appearance is kept, and its motion is extrapolated over the longer step.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.engines.ran import MIN_STEP_S, Memory, Ran, Rans, blank_memory, negative_log_likelihood
from masthead.geometry import Floats, Ints
from masthead.perception.config import Association
from masthead.perception.records import Rows, appended
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.measuring import OUTLINE, Objects
from masthead.perception.vectors import as_pairs

_MAX_APPEARANCE_COST = 2.0  # appearance decides between similar costs, and never outweighs position
_MOTION_SHARE = 0.5  # of the position cost; the rest comes from the Kalman filter
_FIRST_STEP_S = 1.0
_SIZE_FLOOR_M, _CERTAIN = 0.5, 1.001  # They keep the logarithms of a size and of a noise finite.


class Features(NamedTuple):
    """The inputs to one network from some of a list of objects, each with its noise."""

    which: Ints
    """Their places in that list."""
    values: Floats
    noise: Floats


def shape_features(objects: Objects, indices: Ints) -> Features | None:
    tops_m = objects.rows["top_m"][indices]
    if not len(which := ((objects.rows["shape"][indices] == OUTLINE) & ~np.isnan(tops_m)).nonzero()[0]):
        return None
    sizes_m = objects.boxes[indices[which], 2:]
    sizes_m[:, 2] = np.maximum(tops_m[which], 0.0)
    return Features(which, np.log(sizes_m + _SIZE_FLOOR_M), _CERTAIN - objects.rows["first_existence"][indices[which]])


def looks_features(objects: Objects, indices: Ints) -> Features | None:
    listed = enumerate(map(objects.fused.__getitem__, indices.tolist()))
    if not (found := {k: best for k, fused in listed if (best := fused.recognition)}):
        return None
    values = np.array([each.appearance for each in found.values()])
    return Features(np.array(list(found)), values, np.array([_CERTAIN - each.existence for each in found.values()]))


class _Memories:
    """One network's state for each target's row. The time of a row that has none is NaN."""

    def __init__(self, size: int) -> None:
        blank = blank_memory(np.zeros((1, size)))
        fields = [(name, np.float64, part.shape[1:]) for name, part in blank._asdict().items()]
        self.blank: Rows = np.array([(math.nan, *(part[0] for part in blank))], [("updated_s", np.float64), *fields])
        self.rows = self.blank[:0]

    def of(self, rows: Ints) -> tuple[Floats, Memory]:
        some = self.rows.take(rows)
        return some["updated_s"], Memory(*(some[name] for name in Memory._fields))


class LearnedAssociation:
    def __init__(self, rans: Rans | None, association: Association) -> None:
        names = {"kalman": (), "motion": ("motion",), "appearance": ("shape", "looks")}.get(association)
        self._rans: dict[str, Ran] = {
            name: ran for name, ran in (vars(rans) if rans else {}).items() if names is None or name in names
        }
        self._memories: dict[str, _Memories] = {}
        self._last_s, self._last_m = np.empty(0), np.empty(0, np.complex128)
        """The time and position of each target's last measurement, for the motion network."""

    def change_world(self) -> None:
        self._last_s.fill(math.nan)

    def keep(self, rows: Ints) -> None:
        """Follows `Targets.keep`."""
        self._last_s, self._last_m = self._last_s[rows], self._last_m[rows]
        for memories in self._memories.values():
            memories.rows = memories.rows.take(rows)

    def costs(self, objects: Objects, candidates: Pairs, costs: Floats) -> Floats:
        """The candidates' costs, adjusted by the networks. Pairs that compete with no other pair are skipped."""
        if not self._memories:
            return costs
        rows, indices = candidates
        contested, adjusted = (np.bincount(rows)[rows] + np.bincount(indices)[indices] > 2).nonzero()[0], costs.copy()
        for name, memories in self._memories.items():
            known = contested[~np.isnan(memories.rows["updated_s"][rows[contested]])]
            if not len(known) or not (features := self._features(name, objects, candidates.where(known))):
                continue
            at = known[features.which]
            updated_s, memory = memories.of(rows[at])
            step_s = np.maximum(objects.rows["time_s"][indices[at]] - updated_s, MIN_STEP_S)
            errors, variance = features.values - memory.mean, memory.variance(step_s)
            if name == "motion":
                position_cost = negative_log_likelihood(errors * step_s[:, None], variance * step_s**2)
                adjusted[at] += _MOTION_SHARE * (position_cost - costs[at])
            else:
                stranger_cost = negative_log_likelihood(errors, self._rans[name].stranger_variance)
                log_ratio = negative_log_likelihood(errors, variance) - stranger_cost
                adjusted[at] += np.minimum(np.maximum(log_ratio, -_MAX_APPEARANCE_COST), _MAX_APPEARANCE_COST)
        return adjusted

    def learn(self, objects: Objects, hits: Pairs, target_count: int) -> None:
        """Updates the networks' state for each target that was detected. New targets have the last rows."""
        if added := target_count - len(self._last_s):
            self._last_s = np.concatenate([self._last_s, np.full(added, math.nan)])
            self._last_m = np.concatenate([self._last_m, np.zeros(added)])
            for memories in self._memories.values():
                memories.rows = appended(memories.rows, memories.blank.repeat(added))
        for name in self._rans:
            if features := self._features(name, objects, hits):
                some = hits.where(features.which)
                self._learn(name, some.rows, features, objects.rows["time_s"][some.indices], target_count)
        if "motion" in self._rans:
            self._last_s[hits.rows] = objects.rows["time_s"][hits.indices]
            self._last_m[hits.rows] = objects.rows["center_m"][hits.indices]

    def _learn(self, name: str, rows: Ints, features: Features, measured_s: Floats, target_count: int) -> None:
        if (memories := self._memories.get(name)) is None:
            memories = self._memories[name] = _Memories(features.values.shape[1])
            memories.rows = memories.blank.repeat(target_count)
        updated_s, memory = memories.of(rows)
        if len(new := np.isnan(updated_s).nonzero()[0]):
            updated_s[new] = measured_s[new] - _FIRST_STEP_S
            for part, blank in zip(memory, blank_memory(features.values[new]), strict=True):
                part[new] = blank
        step_s = np.maximum(measured_s - updated_s, MIN_STEP_S)
        memories.rows["updated_s"][rows] = measured_s
        for field, part in self._rans[name].learn(memory, features.values, step_s, features.noise)._asdict().items():
            memories.rows[field][rows] = part

    def _features(self, name: str, objects: Objects, pairs: Pairs) -> Features | None:
        if name != "motion":
            return (shape_features if name == "shape" else looks_features)(objects, pairs.indices)
        if not len(which := (~np.isnan(self._last_s[pairs.rows])).nonzero()[0]):
            return None
        rows, measured = pairs.rows[which], objects.rows.take(pairs.indices[which])
        step_s = np.maximum(measured["time_s"] - self._last_s[rows], MIN_STEP_S)
        velocities_mps = as_pairs((measured["center_m"] - self._last_m[rows]) / step_s)
        return Features(which, velocities_mps, (measured["xx_m2"] + measured["yy_m2"]) / step_s**2)
