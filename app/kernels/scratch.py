"""Zeroed arrays that each thread reuses, since a request would spend longer making them."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Scratch(threading.local):
    """Whoever writes to the array zeroes those places again."""

    def __init__(self, dtype: type[np.generic], *row_shape: int) -> None:
        self._array: NDArray[Any] = np.zeros((0, *row_shape), dtype)

    def of_at_least(self, rows: int) -> NDArray[Any]:
        if len(self._array) < rows:
            self._array = np.zeros((rows + rows // 8, *self._array.shape[1:]), self._array.dtype)
        return self._array
