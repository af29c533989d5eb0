"""Accumulates the scores of many cases."""

from collections import Counter
from dataclasses import asdict
from statistics import fmean
from typing import Any

from masthead.evaluation import scores
from masthead.evaluation.case import Case, both_stages
from masthead.evaluation.matching import Outcome, match, water_covered_m2
from masthead.evaluation.scene_checks import ImageMatch, match_images
from masthead.evaluation.simulated import SimulatedCase
from masthead.server.session import Session


class Report:
    def __init__(self) -> None:
        self.frame_count = 0
        self.outcomes: list[Outcome] = []
        self.water_m2: list[float] = []
        """The open water under each outline."""
        self.cells: Counter[str] = Counter()
        """The sum of `score_sequence`'s counts."""
        self._images: list[ImageMatch] = []

    def add(self, case: Case) -> None:
        self.frame_count += 1
        labels = both_stages(case)
        self.outcomes += match(case, labels)
        self.water_m2 += water_covered_m2(case, labels)
        if isinstance(case, SimulatedCase):
            scene = Session(case.rig).step(case.frame).scene
            self._images += match_images(case, scene)

    def detection_scores(self) -> dict[str, scores.Score]:
        return (
            {"all": scores.score(self.outcomes)} | scores.by_range(self.outcomes) | scores.by_condition(self.outcomes)
        )

    def image_scores(self) -> dict[str, dict[str, float]]:
        groups = {"all": self._images}
        for name in ("reflection", "underexposure", "overexposure", "adjacent objects"):
            groups[name] = [image for image in self._images if name in image.conditions]
        return {
            name: {
                "objects": len(images),
                "box_iou": fmean(image.box_iou for image in images),
                "contour_iou": fmean(image.contour_iou for image in images),
            }
            for name, images in groups.items()
            if images
        }

    def as_dict(self) -> dict[str, Any]:
        return {
            "frames": self.frame_count,
            "detection": {name: asdict(score) for name, score in self.detection_scores().items()},
            "most_water_under_an_outline_m2": max(self.water_m2, default=0.0),
            "cells": dict(self.cells),
            "image": self.image_scores(),
        }
