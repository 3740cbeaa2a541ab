"""Fitting the list ranker."""

from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.data.feedback import Kind, TrainingData
from app.data.progress import Progress, quiet
from app.scoring.relevance import Ranker


class RankerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    grid: ClassVar[dict[str, list[Any]]] = {"penalty": [0.5, 1, 2]}

    penalty: float = Field(1.0, gt=0, description="How strongly links between items are shrunk.")


def choose_settings(data: TrainingData, progress: Progress = quiet) -> RankerSettings:
    return RankerSettings()


def fit_ranker(data: TrainingData, settings: RankerSettings, progress: Progress = quiet) -> Ranker:
    counts = np.bincount(data.items[data.kinds != Kind.DISMISS], minlength=data.item_count)
    return Ranker.by_popularity(counts.astype(np.float32))
