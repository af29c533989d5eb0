"""Geo-RVF's recurrent autoregressive network (its Eq. 6 to 11), for many tracks at once, in NumPy.

A GRU predicts a track's next value as a weighted mean of its last few, with a variance. Its inputs are magnitudes and
time steps, never the values themselves, so one set of weights serves any direction and any network's embeddings.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats

HISTORY, HIDDEN, FEATURES = 8, 16, 5
TAIL = 4.0
"""Errors follow Student's t with this many degrees of freedom, so that one outlier does not break a track."""
TINY = 1e-6
MIN_STEP_S = 0.02


class Memory(NamedTuple):
    """The recurrent state of n tracks."""

    hidden: Floats  # (n, HIDDEN)
    history: Floats  # (n, HISTORY, size), newest first
    mean: Floats  # (n, size)
    variances: Floats
    """(n, 3): the variance's coefficients of 1, 1 / step_s**2 and step_s**2."""

    def variance(self, step_s: Floats) -> Floats:
        constant, falling, growing = self.variances.T
        total: Floats = constant + falling / step_s**2 + growing * step_s**2
        return total


@dataclass(frozen=True, eq=False)
class Ran:
    """One network's weights. The GRU's gates are in PyTorch's order: reset, update, new."""

    from_input: Floats  # (FEATURES + 1, 3 HIDDEN); the last row is the bias
    from_hidden: Floats  # (HIDDEN + 1, 3 HIDDEN)
    to_output: Floats  # (HIDDEN + 1, HISTORY + 3)
    stranger_variance: Floats
    """A scalar: the variance of a value about an unrelated track's mean."""

    def learn(self, memory: Memory, values: Floats, step_s: Floats, noise: Floats) -> Memory:
        """Updates the state with `values` (n, size). `noise` is the variance that the sensor reports for each."""
        changes = np.array([values - memory.mean, values - memory.history[:, 0], values], np.float64)
        features = np.log(np.array([*(changes * changes).sum(axis=2) / values.shape[1], step_s, noise]).T + TINY) / 4
        input_gates = features @ self.from_input[:-1] + self.from_input[-1]
        hidden_gates = memory.hidden @ self.from_hidden[:-1] + self.from_hidden[-1]
        gates = 0.5 + 0.5 * np.tanh(0.5 * (input_gates[:, : 2 * HIDDEN] + hidden_gates[:, : 2 * HIDDEN]))  # a sigmoid
        candidate = np.tanh(input_gates[:, 2 * HIDDEN :] + gates[:, :HIDDEN] * hidden_gates[:, 2 * HIDDEN :])
        hidden = candidate + gates[:, HIDDEN:] * (memory.hidden - candidate)
        history = np.concatenate([values[:, None], memory.history[:, :-1]], axis=1)
        outputs = hidden @ self.to_output[:-1] + self.to_output[-1]
        weights = np.exp(outputs[:, :HISTORY] - outputs[:, :HISTORY].max(axis=1, keepdims=True))
        mean = (weights[:, None] @ history)[:, 0] / weights.sum(axis=1, keepdims=True)
        return Memory(hidden, history, mean, np.logaddexp(0, outputs[:, HISTORY:]) ** 2 + TINY)


def blank_memory(first: Floats) -> Memory:
    """Returns tracks' initial state, before `learn` is given their first values (n, size)."""
    return Memory(np.zeros((len(first), HIDDEN)), first[:, None].repeat(HISTORY, 1), first, np.ones((len(first), 3)))


def negative_log_likelihood(errors: Floats, variance: Floats) -> Floats:
    """Returns the negative log-likelihood of `errors` (n, size), up to a constant."""
    size = errors.shape[1]
    cost: Floats = (
        (TAIL + size) * np.log1p((errors * errors).sum(axis=1) / (TAIL * variance)) + size * np.log(variance)
    ) / 2
    return cost


@dataclass(frozen=True)
class Rans:
    """The three association networks. The fields' names are keys in the weights file."""

    motion: Ran
    """Predicts velocity between detections, since weights that sum to 1 cannot extrapolate a position."""
    shape: Ran
    looks: Ran
    """Predicts the detector's appearance embedding."""
