"""The bundled model, and an image for it."""

from contextlib import closing

import numpy as np

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.model import Model

BUNDLE = Bundle.open(BUNDLED)
RGB = BUNDLE.reference_input[..., :3].copy()
NO_RADAR = np.empty((0, 3))


def opened(folder, **options):
    return closing(Model(BUNDLE, "tensorrt", folder, **options))
