"""Names for the array types in use, and for the callback that long jobs report to."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Mask = NDArray[np.bool_]
Kinds = NDArray[np.uint8]
Seconds = NDArray[np.uint32]


# Called with the stage's name and the share of it that is done, from 0 to 1.
Progress = Callable[[str, float], None]


def quiet(stage: str, done: float) -> None:
    """Reports nothing."""
