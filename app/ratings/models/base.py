"""What every rating model is, and the steps that they share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.data.aliases import Floats, Progress, quiet
from app.data.feedback import TrainingData
from app.data.metrics import CurvePoint
from app.ratings.scorer import RatingScorer, Standardisation


class Fit(NamedTuple):
    """`user_vectors` are what training found. Only tests read them: serving folds users in."""

    scorer: RatingScorer
    curve: Sequence[CurvePoint] = ()
    user_vectors: Floats | None = None


class Model(BaseModel):
    """A model's settings. It only fits: `Recommender` does all the predicting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    grid: ClassVar[dict[str, list[Any]]] = {}  # what `tune` searches by default

    @abstractmethod
    def fit(self, data: TrainingData, progress: Progress = quiet) -> Fit:
        """`data` holds at least one rating, and may hold events."""


def scale_of(ratings: Floats) -> Standardisation:
    std = float(ratings.std(dtype=np.float64)) or 1.0
    mean = float(ratings.mean(dtype=np.float64))
    return Standardisation(mean, std, float(ratings.min()), float(ratings.max()))
