"""One image through a network, the same way in serving and in validation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from masthead.engines.inputs import fit_image, fitted_size_px, with_heat
from masthead.engines.outputs import Sighting, Tensors, read_outputs
from masthead.geometry import Bytes, Floats


class Pending(Protocol):
    @property
    def result(self) -> Callable[[], Sighting]:
        """Waits, but not for ever. Raises EngineError."""


class Seer(Protocol):
    """What perception needs of a model."""

    classes: tuple[str, ...]

    def start(self, rgb: Bytes, returns: Floats, timed: Callable[[str], AbstractContextManager[object]]) -> Pending: ...


def see(run: Callable[[Bytes], Tensors], input_px: tuple[int, int], rgb: Bytes, returns: Floats) -> Sighting:
    """`returns` are rows of x and y in `rgb`'s pixels, and range."""
    image_px = rgb.shape[1], rgb.shape[0]
    fitted_px = fitted_size_px(image_px, input_px)
    scales = fitted_px[0] / image_px[0], fitted_px[1] / image_px[1], 1
    return read_outputs(run(with_heat(fit_image(rgb, input_px), returns[:, :3] * scales)), input_px, fitted_px)
