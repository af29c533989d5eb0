"""Short names for the array types in use. Shapes and frames are stated where each is used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64 | Any]  # may be float32 if it was decoded from a message
Floats32 = NDArray[np.float32]
Ints = NDArray[np.signedinteger[Any]]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
