"""Runs one image through a network, in the same way in serving and in validation."""

from collections.abc import Callable
from typing import Protocol

from masthead.engines.inputs import fit_image, fitted_size_px, with_heat
from masthead.engines.outputs import NetworkOutput, read_outputs
from masthead.engines.runner import Tensors
from masthead.geometry import Bytes, Floats


class Detector(Protocol):
    """The interface through which perception uses a model."""

    classes: tuple[str, ...]

    def detect(self, rgb: Bytes, returns: Floats) -> NetworkOutput:
        """Runs the network on an image, as `run_network` does. Several threads may call it at once."""


def run_network(
    run: Callable[[Bytes], Tensors], input_px: tuple[int, int], rgb: Bytes, returns: Floats
) -> NetworkOutput:
    """Preprocesses, calls `run` and decodes. The radar's `returns` are rows of x and y in `rgb`'s pixels, and range."""
    image_px = rgb.shape[1], rgb.shape[0]
    fitted_px = fitted_size_px(image_px, input_px)
    scales = fitted_px[0] / image_px[0], fitted_px[1] / image_px[1], 1
    return read_outputs(run(with_heat(fit_image(rgb, input_px), returns[:, :3] * scales)), input_px, fitted_px)
