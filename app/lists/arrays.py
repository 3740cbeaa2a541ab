"""Arrays that grow with the catalogue."""

import numpy as np
from numpy.typing import NDArray


def with_room[Scalar: np.generic](
    array: NDArray[Scalar], rows: int, fill: float = 0
) -> NDArray[Scalar]:
    """The array if it has this many rows, or else a copy with rows to spare."""
    if len(array) >= rows:
        return array
    larger = np.zeros((rows + rows // 4, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
