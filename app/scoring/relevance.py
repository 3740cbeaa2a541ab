"""The list ranker of a snapshot: what a user will choose and like."""

from dataclasses import dataclass

import numpy as np

from app.data.arrays import Floats
from app.scoring.vectors import ItemVectors


@dataclass
class Ranker:
    vectors: ItemVectors

    @classmethod
    def by_popularity(cls, popularity: Floats) -> "Ranker":
        """Gives everyone the same order, for use before the first training."""
        factors = np.zeros((len(popularity), 0), np.float32)
        support = (popularity > 0).astype(np.int32)
        return cls(ItemVectors(popularity, factors, support, np.zeros(1, np.float32)))
