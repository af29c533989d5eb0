"""Makes a few hundred frames of one waterway stand for other cameras, seasons and waters."""

import math
from collections import Counter

import numpy as np

from masthead.geometry import Floats
from masthead.training.augment import waters
from masthead.training.augment.bow import add_bow
from masthead.training.augment.framing import reframe
from masthead.training.augment.optics import rephotograph
from masthead.training.augment.pasting import collect_cutouts, paste
from masthead.training.augment.pontoon import add_pontoon
from masthead.training.data.example import Example, Source

_SIMULATED_SHARE = 0.1
_NO_RADAR_SHARE = 0.3


class Augmenter:
    """Draws examples, rare classes more often, and changes them."""

    def __init__(self, sources: list[Source], input_px: tuple[int, int], seed: int) -> None:
        self._input_px = input_px
        self._entries = [entry for source in sources for entry in source.train]
        counts = Counter(label for entry in self._entries for label in entry.labels)
        # A class 100 times rarer is aimed at 10 times as often, up to a limit: a few objects are soon learnt by heart.
        self._rarity = {label: min(math.sqrt(max(counts.values()) / count), 5.0) for label, count in counts.items()}
        self._cumulative = np.cumsum(np.concatenate([self._chances(source, sources) for source in sources]))
        self._cutouts = collect_cutouts(sources, np.random.default_rng(seed))

    def _chances(self, source: Source, sources: list[Source]) -> Floats:
        """A real source's share grows with its images and its classes. The simulator's is fixed."""
        worth = [other.real * len(other.train) * math.sqrt(len(other.classes)) for other in sources]
        share = (1 - _SIMULATED_SHARE) * worth[sources.index(source)] / sum(worth) if source.real else _SIMULATED_SHARE
        weights = np.array([max(map(self._rarity.__getitem__, e.labels), default=0.5) ** 0.7 for e in source.train])
        chances: Floats = share * weights / weights.sum()
        return chances

    def draw(self, size_px: tuple[int, int], rng: np.random.Generator) -> Example:
        """A view at the input's size is a whole frame, more or less. A smaller one is a crop, mostly of objects."""
        example = self._any(rng)
        whole = size_px == self._input_px
        zoom = self._input_px[0] / example.size_px[0] * math.exp(rng.uniform(*(-0.1, 0.3) if whole else (-0.4, 0.5)))
        aim_px = rng.uniform(0, example.size_px)
        if example.things and not whole and rng.random() < 0.75:
            chances = np.array([self._rarity.get(thing.label, 1.0) for thing in example.things])
            box_px = example.things[rng.choice(len(chances), p=chances / chances.sum())].box_px
            aim_px = (box_px[:2] + box_px[2:]) / 2 + rng.uniform(-0.38, 0.38, 2) * size_px / zoom
        view = reframe(example, size_px, zoom, aim_px, rng)

        if waters.has_waterline(view):
            self._change_water(view, rng)
            if rng.random() < 0.15:
                add_pontoon(view, self._any(rng), rng)
        if self._cutouts and rng.random() < 0.5:
            for _ in range(rng.integers(1, 6 if whole else 4)):
                self._paste_one(view, rng)
        if rng.random() < (0.25 if whole else 0.15):
            add_bow(view, self._any(rng), rng)
        view.rgb = rephotograph(view.rgb, rng)
        # Radars differ in how many returns they give and in how well they are aligned, and a boat may have none.
        share = 0.0 if rng.random() < _NO_RADAR_SHARE else rng.uniform(0.2, 1)
        view.returns = view.returns[rng.random(len(view.returns)) < share] + (*rng.normal(0, 1.5, 2), 0, 0)
        return view

    def _any(self, rng: np.random.Generator) -> Example:
        return self._entries[int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))].load()

    def _change_water(self, view: Example, rng: np.random.Generator) -> None:
        if rng.random() < 0.1:
            waters.snow(view, rng)
        change = rng.random()
        if change < 0.17:
            waters.calm(view, rng)
        elif change < 0.27:
            waters.borrow_water(view, self._any(rng), rng)
        if rng.random() < (0.2 if change > 0.17 else 0.05):
            waters.recolour_water(view, rng)

    def _paste_one(self, view: Example, rng: np.random.Generator) -> None:
        chances = np.array([self._rarity[label] * len(found) ** 0.4 for label, found in self._cutouts.items()])
        found = list(self._cutouts.values())[rng.choice(len(chances), p=chances / chances.sum())]
        paste(view, found[rng.integers(len(found))], rng)
