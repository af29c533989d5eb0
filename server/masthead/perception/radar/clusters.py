"""Splits a radar's clusters by Doppler, and averages their returns' values."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc

_DOPPLER_GAP_MPS = 1.0  # neighbours that differ by more are separate objects


class Clusters(NamedTuple):
    labels: Ints
    """For each return, from 0. One that is in no cluster has -1."""
    size: int
    """How many clusters there are."""

    def lone_returns(self) -> Flags:
        is_lone: Flags = (np.bincount(self.labels) == 1)[self.labels]
        return is_lone

    def without(self, is_dropped: Flags) -> "Clusters":
        """Drops the clusters of the flagged returns, and numbers the others again."""
        is_kept = np.ones(self.size, np.int32)
        is_kept[self.labels[is_dropped]] = 0
        numbers = is_kept.cumsum(dtype=np.int32) * is_kept - 1
        return Clusters(numbers[self.labels], int(np.count_nonzero(is_kept)))

    def means(self, values: Floats) -> Floats:
        """For each row of the returns' values (k, n), each cluster's mean of those that are finite, or NaN."""
        means, counts = np.zeros((len(values), self.size)), np.zeros((len(values), self.size))
        _average(self.labels, values, means, counts)
        return means


def split_by_doppler(labels: Ints, doppler_mps: Floats) -> Clusters:
    """Splits clusters at gaps in Doppler. A point with no Doppler sorts last, and stays with its neighbours."""
    split = np.empty_like(labels)
    return Clusters(split, _split(labels, doppler_mps, np.lexsort((doppler_mps, labels)), split))


@kernel_no_alloc
def _split(labels: Ints, doppler: Floats, order: Ints, split: Ints) -> int:
    count, last_label, last_doppler = 0, -1, 0.0
    for k in order:
        count += (labels[k] != last_label) | (doppler[k] - last_doppler > _DOPPLER_GAP_MPS)
        split[k], last_label, last_doppler = count - 1, labels[k], doppler[k]
    return count


@kernel_no_alloc
def _average(labels: Ints, values: Floats, means: Floats, counts: Floats) -> None:
    for row in range(len(values)):
        for k in range(len(labels)):
            if labels[k] >= 0 and math.isfinite(values[row, k]):
                means[row, labels[k]] += values[row, k]
                counts[row, labels[k]] += 1
        for label in range(means.shape[1]):
            means[row, label] /= counts[row, label]
