"""What is recorded with each version of the model."""

from typing import Any

from pydantic import BaseModel, Field

from app.evaluation.card import ReportCard


class DataCounts(BaseModel):
    ratings: int
    events: int
    users: int
    items: int


class RatingBin(BaseModel):
    rating: float
    count: int


class LearningStep(BaseModel):
    step: int
    train_rmse: float
    validation_rmse: float | None


class Details(BaseModel):
    model: str
    settings: dict[str, Any]
    ranker_settings: dict[str, Any] = Field(description="What the list ranker chose for itself.")
    data: DataCounts = Field(description="What it was trained on.")
    rating_distribution: list[RatingBin]
    report_card: ReportCard
    learning_curve: list[LearningStep]
    training_seconds: float
