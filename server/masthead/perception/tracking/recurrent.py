"""Runs one of Geo-RVF's recurrent autoregressive networks (its Eq. 6 to 11), with a state for each target."""

import math
from typing import NamedTuple

import numpy as np

from masthead.engines.ran import FEATURES, HIDDEN, HISTORY, MIN_STEP_S, TAIL, TINY, Ran
from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc

_FIRST_STEP_S = 1.0
# Where each part of a state begins: its time, the variance's coefficients of 1, 1 / step_s**2 and step_s**2, the GRU's
# state, and the expected value. The last values follow, newest first.
_UPDATED, _VARIANCES, _GRU, _MEAN = 0, 1, 4, 4 + HIDDEN


class Surprise(NamedTuple):
    """Negative log-likelihoods of some values, up to a constant. They are NaN for a target that has no state yet."""

    own: Floats
    stranger: Floats
    """As if the value were from an unrelated target."""
    step_s: Floats
    """The time since the target's last value."""


class Memories:
    """One network's state for each target's row. A value is a vector of `size` numbers."""

    def __init__(self, ran: Ran, size: int, count: int) -> None:
        self._from_input, self._from_hidden, self._to_output = (
            np.array(each, np.float64, order="C") for each in (ran.from_input, ran.from_hidden, ran.to_output)
        )
        self._stranger_variance, self._size = float(ran.stranger_variance), size
        self._states = np.full((count, _MEAN + (1 + HISTORY) * size), math.nan)
        self._scratch = np.empty((4, 3 * HIDDEN))

    @property
    def means(self) -> Floats:
        """The value that each target expects next."""
        return self._states[:, _MEAN : _MEAN + self._size]

    def variances(self, steps_s: Floats) -> Floats:
        """For each target, the variance of each number of a value that comes that long after the last."""
        constant, falling, growing = self._states[:, _VARIANCES:_GRU].T
        total: Floats = constant + falling / steps_s**2 + growing * steps_s**2
        return total

    def add(self, count: int) -> None:
        self._states = np.concatenate([self._states, np.full((count, self._states.shape[1]), math.nan)])

    def keep(self, rows: Ints) -> None:
        self._states = self._states.take(rows, axis=0)

    def learn(self, rows: Ints, values: Floats, noise: Floats, times_s: Floats) -> None:
        """Updates the state in each row with its value. `noise` is the variance that the sensor reports for each."""
        weights = self._from_input, self._from_hidden, self._to_output
        _learn(self._states, rows, values, noise, times_s, *weights, self._scratch)

    def surprise(self, rows: Ints, values: Floats, times_s: Floats) -> Surprise:
        found = np.empty((3, len(rows)))
        _surprise(self._states, rows, values, times_s, self._stranger_variance, found)
        return Surprise(found[0], found[1], found[2])


@kernel_no_alloc
def _apply(weights: Floats, inputs: Floats, outputs: Floats) -> None:
    """A linear layer, whose last row of weights is the bias."""
    bias = len(weights) - 1
    for j in range(weights.shape[1]):
        outputs[j] = weights[bias, j]
    for i in range(bias):
        value = inputs[i]
        for j in range(weights.shape[1]):
            outputs[j] += value * weights[i, j]


@kernel_no_alloc
def _learn(
    states: Floats,
    rows: Ints,
    values: Floats,
    noise: Floats,
    times: Floats,
    from_input: Floats,
    from_hidden: Floats,
    to_output: Floats,
    scratch: Floats,
) -> None:
    size, features, by_input, by_hidden, outputs = values.shape[1], scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(len(rows)):
        state, value = states[rows[k]], values[k]
        hidden, mean, history = state[_GRU:], state[_MEAN:], state[_MEAN + size :]
        if math.isnan(state[_UPDATED]):
            for i in range(len(state)):
                state[i] = 0.0 if i < _MEAN else value[(i - _MEAN) % size]
            state[_UPDATED] = times[k] - _FIRST_STEP_S
        error = change = magnitude = 0.0
        for i in range(size):
            error += (value[i] - mean[i]) * (value[i] - mean[i])
            change += (value[i] - history[i]) * (value[i] - history[i])
            magnitude += value[i] * value[i]
        inputs = error / size, change / size, magnitude / size, max(times[k] - state[_UPDATED], MIN_STEP_S), noise[k]
        for i in range(FEATURES):
            features[i] = math.log(inputs[i] + TINY) / 4
        state[_UPDATED] = times[k]

        _apply(from_input, features, by_input)
        _apply(from_hidden, hidden, by_hidden)
        for i in range(HIDDEN):
            reset = 1 / (1 + math.exp(-by_input[i] - by_hidden[i]))
            update = 1 / (1 + math.exp(-by_input[HIDDEN + i] - by_hidden[HIDDEN + i]))
            candidate = 2 / (1 + math.exp(-2 * (by_input[2 * HIDDEN + i] + reset * by_hidden[2 * HIDDEN + i]))) - 1
            hidden[i] = candidate + update * (hidden[i] - candidate)

        _apply(to_output, hidden, outputs)
        largest, total = -math.inf, 0.0
        for age in range(HISTORY):
            largest = max(largest, outputs[age])
        for age in range(HISTORY):
            outputs[age] = math.exp(outputs[age] - largest)
            total += outputs[age]
        for i in range(size):
            newer, weighted = value[i], 0.0
            for age in range(HISTORY):
                weighted += outputs[age] * newer
                history[age * size + i], newer = newer, history[age * size + i]
            mean[i] = weighted / total
        for i in range(3):
            softplus = max(outputs[HISTORY + i], 0.0) + math.log1p(math.exp(-abs(outputs[HISTORY + i])))
            state[_VARIANCES + i] = softplus * softplus + TINY


@kernel_no_alloc
def _surprise(states: Floats, rows: Ints, values: Floats, times: Floats, stranger: float, found: Floats) -> None:
    size = values.shape[1]
    for k in range(len(rows)):
        state, squared = states[rows[k]], 0.0
        step = max(times[k] - state[_UPDATED], MIN_STEP_S)
        own = state[_VARIANCES] + state[_VARIANCES + 1] / (step * step) + state[_VARIANCES + 2] * step * step
        for i in range(size):
            squared += (values[k, i] - state[_MEAN + i]) * (values[k, i] - state[_MEAN + i])
        for whose in range(2):
            variance = stranger if whose else own
            found[whose, k] = ((TAIL + size) * math.log1p(squared / (TAIL * variance)) + size * math.log(variance)) / 2
        found[2, k] = step
