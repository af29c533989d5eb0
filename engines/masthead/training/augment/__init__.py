"""Augmentation, so that a few hundred frames of one waterway generalize to other cameras, seasons and waters."""

import math
from collections import Counter

import numpy as np

from masthead.geometry import Floats
from masthead.training.augment import waters
from masthead.training.augment.bow import add_bow
from masthead.training.augment.framing import reframe
from masthead.training.augment.optics import random_photometric
from masthead.training.augment.pasting import collect_cutouts, paste
from masthead.training.augment.pontoon import add_pontoon
from masthead.training.data.example import Example, Source

_SIMULATED_SHARE = 0.1
_NO_RADAR_SHARE = 0.3


class Augmenter:
    """Samples examples, rare classes more often, and augments them."""

    def __init__(self, sources: list[Source], input_px: tuple[int, int], seed: int) -> None:
        self._input_px = input_px
        self._entries = [entry for source in sources for entry in source.train]
        counts = Counter(label for entry in self._entries for label in entry.labels)
        # A class 100 times rarer is sampled 10 times as often, up to a limit, because a few objects are soon memorized.
        self._rarity = {label: min(math.sqrt(max(counts.values()) / count), 5.0) for label, count in counts.items()}
        self._cumulative = np.cumsum(np.concatenate([self._probabilities(source, sources) for source in sources]))
        self._cutouts = collect_cutouts(sources, np.random.default_rng(seed))

    def _probabilities(self, source: Source, sources: list[Source]) -> Floats:
        """Return each example's sampling probability.

        A real source's share grows with its images and its classes. The simulator's share is fixed.
        """
        source_weights = [other.real * len(other.train) * math.sqrt(len(other.classes)) for other in sources]
        share = (
            (1 - _SIMULATED_SHARE) * source_weights[sources.index(source)] / sum(source_weights)
            if source.real
            else _SIMULATED_SHARE
        )
        weights = np.array([max(map(self._rarity.__getitem__, e.labels), default=0.5) ** 0.7 for e in source.train])
        probabilities: Floats = share * weights / weights.sum()
        return probabilities

    def draw(self, size_px: tuple[int, int], rng: np.random.Generator) -> Example:
        """Return an augmented view: about a whole frame at the input's size, or else a crop, usually of an object."""
        example = self._random_example(rng)
        whole = size_px == self._input_px
        zoom = self._input_px[0] / example.size_px[0] * math.exp(rng.uniform(*(-0.1, 0.3) if whole else (-0.4, 0.5)))
        aim_px = rng.uniform(0, example.size_px)
        if example.objects and not whole and rng.random() < 0.75:
            probabilities = np.array([self._rarity.get(obj.label, 1.0) for obj in example.objects])
            box_px = example.objects[rng.choice(len(probabilities), p=probabilities / probabilities.sum())].box_px
            aim_px = (box_px[:2] + box_px[2:]) / 2 + rng.uniform(-0.38, 0.38, 2) * size_px / zoom
        view = reframe(example, size_px, zoom, aim_px, rng)

        if waters.has_waterline(view):
            self._change_water(view, rng)
            if rng.random() < 0.15:
                add_pontoon(view, self._random_example(rng), rng)
        if self._cutouts and rng.random() < 0.5:
            for _ in range(rng.integers(1, 6 if whole else 4)):
                self._paste_one(view, rng)
        if rng.random() < (0.25 if whole else 0.15):
            add_bow(view, self._random_example(rng), rng)
        view.rgb = random_photometric(view.rgb, rng)
        # Radars differ in how many returns they give and in how well they are aligned, and a boat may have none.
        share = 0.0 if rng.random() < _NO_RADAR_SHARE else rng.uniform(0.2, 1)
        view.returns = view.returns[rng.random(len(view.returns)) < share] + (*rng.normal(0, 1.5, 2), 0, 0)
        return view

    def _random_example(self, rng: np.random.Generator) -> Example:
        return self._entries[int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))].load()

    def _change_water(self, view: Example, rng: np.random.Generator) -> None:
        if rng.random() < 0.1:
            waters.snow(view, rng)
        change = rng.random()
        if change < 0.17:
            waters.calm(view, rng)
        elif change < 0.27:
            waters.borrow_water(view, self._random_example(rng), rng)
        if rng.random() < (0.2 if change > 0.17 else 0.05):
            waters.recolour_water(view, rng)

    def _paste_one(self, view: Example, rng: np.random.Generator) -> None:
        probabilities = np.array([self._rarity[label] * len(found) ** 0.4 for label, found in self._cutouts.items()])
        found = list(self._cutouts.values())[rng.choice(len(probabilities), p=probabilities / probabilities.sum())]
        paste(view, found[rng.integers(len(found))], rng)
