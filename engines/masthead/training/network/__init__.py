"""Geo-RVF's network, in two presets."""

from collections.abc import Callable
from dataclasses import dataclass

from masthead.training.network.blocks import Backbone
from masthead.training.network.csp import csp
from masthead.training.network.geo_rvf import GeoRvf, Prediction, anchors
from masthead.training.network.mobilenet import load_imagenet, mobilenet


@dataclass(frozen=True)
class Preset:
    backbone: Callable[[], Backbone]
    size_px: tuple[int, int]
    """The input's width and height."""
    pretrain: Callable[[Backbone], None] | None = None


PRESETS = {"compact": Preset(mobilenet, (768, 448), load_imagenet), "paper": Preset(csp, (640, 640))}

__all__ = ["PRESETS", "GeoRvf", "Prediction", "Preset", "anchors"]
