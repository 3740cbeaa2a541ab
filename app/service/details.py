"""What is recorded with each version of the model."""

from typing import Any, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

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
    """Other releases wrote some of the stored ones, so every field needs a default."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    model: str = "unknown"
    settings: dict[str, Any] = {}
    given_settings: dict[str, Any] | None = Field(None, description="PREDILECT_MODEL_PARAMS.")
    trainer_started_at: int = Field(
        0, description="When the process that trained it started, in Unix milliseconds."
    )
    ranker_settings: dict[str, Any] = Field({}, description="What the list ranker chose itself.")
    data: DataCounts = Field(
        DataCounts(ratings=0, events=0, users=0, items=0), description="What it was trained on."
    )
    rows_left_out: int = Field(0, description="The oldest rows, which did not fit in memory.")
    rating_distribution: list[RatingBin] = []
    report_card: ReportCard = ReportCard()
    learning_curve: list[LearningStep] = []
    training_seconds: float = 0

    @classmethod
    def read(cls, stored: str) -> Self:
        """A field that this release cannot read gets its default, like one that is missing."""
        fields = orjson.loads(stored)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            unreadable = {problem["loc"][0] for problem in error.errors()}
            return cls.model_validate({name: fields[name] for name in fields.keys() - unreadable})

    def is_of(self, model: str, given_settings: dict[str, Any]) -> bool:
        if self.given_settings is None:  # release 0.1.0 stored them only merged with the defaults
            return self.model == model and given_settings.items() <= self.settings.items()
        return (self.model, self.given_settings) == (model, given_settings)
