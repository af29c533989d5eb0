"""Geo-RVF's recurrent autoregressive network (its Eq. 6 to 11), for many tracks at once, in NumPy.

A GRU weighs a track's last few values into the next, and says how far off that may be. It is fed only sizes and
times, never the values themselves, so one set of weights serves any direction and any network's vectors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from masthead.geometry import Floats

HISTORY, HIDDEN, FEATURES = 8, 16, 5
TAIL = 4.0
"""Errors follow Student's t with this many degrees of freedom: one odd view must not break a track."""
TINY = 1e-6
MIN_STEP_S = 0.02


class Memory(NamedTuple):
    """Of n tracks, or with no first axis, of one."""

    hidden: Floats  # (n, HIDDEN)
    history: Floats  # (n, HISTORY, size), newest first
    mean: Floats  # (n, size)
    variances: Floats
    """(n, 3): the part that is constant, that falls with the square of the time step, and that grows with it."""

    def variance(self, step_s: Floats) -> Floats:
        constant, falling, growing = self.variances.T
        total: Floats = constant + falling / step_s**2 + growing * step_s**2
        return total


@dataclass(frozen=True, eq=False)
class Ran:
    """The GRU's weights are in PyTorch's order: reset, update, new."""

    from_input: Floats  # (FEATURES + 1, 3 HIDDEN); the last row is the bias
    from_hidden: Floats  # (HIDDEN + 1, 3 HIDDEN)
    to_output: Floats  # (HIDDEN + 1, HISTORY + 3)
    stranger_variance: Floats
    """(), of a value about some other track's mean."""

    def learn(self, memory: Memory, values: Floats, step_s: Floats, noise: Floats) -> Memory:
        """`noise` is the variance that the sensor claims for each of `values` (n, size)."""
        squares = [
            np.mean(change**2, axis=1) for change in (values - memory.mean, values - memory.history[:, 0], values)
        ]
        features = np.log(np.column_stack([*squares, step_s, noise]) + TINY) / 4
        given = features @ self.from_input[:-1] + self.from_input[-1]
        kept = memory.hidden @ self.from_hidden[:-1] + self.from_hidden[-1]
        reset, update = np.split(expit(given[:, : 2 * HIDDEN] + kept[:, : 2 * HIDDEN]), 2, axis=1)
        hidden = update * memory.hidden + (1 - update) * np.tanh(given[:, 2 * HIDDEN :] + reset * kept[:, 2 * HIDDEN :])
        history = np.concatenate([values[:, None], memory.history[:, :-1]], axis=1)
        outputs = hidden @ self.to_output[:-1] + self.to_output[-1]
        mean = np.einsum("nk,nkd->nd", softmax(outputs[:, :HISTORY], axis=1), history)
        return Memory(hidden, history, mean, np.logaddexp(0, outputs[:, HISTORY:]) ** 2 + TINY)


def blank_memory(first: Floats) -> Memory:
    """Of one track, before it learns its first value."""
    return Memory(np.zeros(HIDDEN), first[None].repeat(HISTORY, 0), first, np.ones(3))


def surprise(errors: Floats, variance: Floats) -> Floats:
    """Minus the log-probability of `errors` (n, size), less a constant."""
    size = errors.shape[1]
    cost: Floats = (
        (TAIL + size) * np.log1p(np.sum(errors**2, axis=1) / (TAIL * variance)) + size * np.log(variance)
    ) / 2
    return cost


@dataclass(frozen=True)
class Rans:
    motion: Ran
    """Of velocity from one sighting to the next: weights that sum to 1 cannot extrapolate a position."""
    shape: Ran
    looks: Ran
    """Of the network's appearance vector."""
