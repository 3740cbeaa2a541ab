"""Numbers as replies and exports show them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def rounded(values: ArrayLike, places: int = 4) -> Any:
    """As nested lists of floats. It is `np.round`, at half the cost for a few values."""
    return (np.rint(np.array(values, np.float64) * 10.0**places) / 10.0**places).tolist()
