"""The sizes and the weights of Geo-RVF's recurrent autoregressive networks.

A GRU predicts a track's next value as a weighted mean of its last few, with a variance. Its inputs are magnitudes and
time steps, never the values themselves, so one set of weights serves any direction and any network's embeddings.
"""

from dataclasses import dataclass

from masthead.geometry import Floats

HISTORY, HIDDEN, FEATURES = 8, 16, 5
TAIL = 4.0
"""Errors follow Student's t with this many degrees of freedom, so that one outlier does not break a track."""
TINY = 1e-6
MIN_STEP_S = 0.02


@dataclass(frozen=True, eq=False)
class Ran:
    """One network's weights. The GRU's gates are in PyTorch's order: reset, update, new."""

    from_input: Floats  # (FEATURES + 1, 3 HIDDEN); the last row is the bias
    from_hidden: Floats  # (HIDDEN + 1, 3 HIDDEN)
    to_output: Floats  # (HIDDEN + 1, HISTORY + 3)
    stranger_variance: Floats
    """A scalar: the variance of a value about an unrelated track's mean."""


@dataclass(frozen=True)
class Rans:
    """The three association networks. The fields' names are keys in the weights file."""

    motion: Ran
    """Predicts velocity between detections, since weights that sum to 1 cannot extrapolate a position."""
    shape: Ran
    looks: Ran
    """Predicts the detector's appearance embedding."""
