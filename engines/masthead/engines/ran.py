"""Geo-RVF's recurrent autoregressive network (its Eq. 6 to 11), for many tracks at once, in NumPy.

A GRU predicts a track's next value as a weighted mean of its last few, with a variance. Its inputs are magnitudes and
time steps, never the values themselves, so one set of weights serves any direction and any network's embeddings.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from masthead.geometry import Floats

HISTORY, HIDDEN, FEATURES = 8, 16, 5
TAIL = 4.0
"""Errors follow Student's t with this many degrees of freedom, so that one outlier does not break a track."""
TINY = 1e-6
MIN_STEP_S = 0.02


class Memory(NamedTuple):
    """The recurrent state of n tracks. One track's state has no first axis."""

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
        squares = [
            np.mean(change**2, axis=1) for change in (values - memory.mean, values - memory.history[:, 0], values)
        ]
        features = np.log(np.column_stack([*squares, step_s, noise]) + TINY) / 4
        input_gates = features @ self.from_input[:-1] + self.from_input[-1]
        hidden_gates = memory.hidden @ self.from_hidden[:-1] + self.from_hidden[-1]
        reset, update = np.split(expit(input_gates[:, : 2 * HIDDEN] + hidden_gates[:, : 2 * HIDDEN]), 2, axis=1)
        candidate = np.tanh(input_gates[:, 2 * HIDDEN :] + reset * hidden_gates[:, 2 * HIDDEN :])
        hidden = update * memory.hidden + (1 - update) * candidate
        history = np.concatenate([values[:, None], memory.history[:, :-1]], axis=1)
        outputs = hidden @ self.to_output[:-1] + self.to_output[-1]
        mean = np.einsum("nk,nkd->nd", softmax(outputs[:, :HISTORY], axis=1), history)
        return Memory(hidden, history, mean, np.logaddexp(0, outputs[:, HISTORY:]) ** 2 + TINY)


def blank_memory(first: Floats) -> Memory:
    """Returns one track's initial state, before `learn` is given its first value."""
    return Memory(np.zeros(HIDDEN), first[None].repeat(HISTORY, 0), first, np.ones(3))


def negative_log_likelihood(errors: Floats, variance: Floats) -> Floats:
    """Returns the negative log-likelihood of `errors` (n, size), up to a constant."""
    size = errors.shape[1]
    cost: Floats = (
        (TAIL + size) * np.log1p(np.sum(errors**2, axis=1) / (TAIL * variance)) + size * np.log(variance)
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
