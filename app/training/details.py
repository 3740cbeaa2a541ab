"""What is recorded with each version: its report card, its settings and its data."""

from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from app.data.metrics import CurvePoint

Verdict = Literal["better", "level", "worse", "unknown"]

MIN_SCORED_USERS = 30  # below this, a standard error is itself mostly noise
CLEAR_ERRORS = 2  # a difference of this many standard errors is clear, at about 95%
_BESTSELLERS = "your bestsellers"


class ReportCard(BaseModel):
    """Scores on rows that the scored fit did not see. One that could not be measured is null."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    rmse: float | None = Field(None, description="The error of predicted ratings. Lower is better.")
    biases_only_rmse: float | None = Field(
        None, description="The same for the mean plus a user bias and an item bias."
    )
    rmse_difference_error: float | None = Field(
        None, description="The paired standard error of the difference between the two RMSEs."
    )
    held_out_ratings: int = Field(0, description="How many ratings the RMSEs rest on.")
    rating_users: int = Field(0, description="How many users gave those ratings.")
    ndcg_at_10: float | None = Field(
        None, description="How high in a list of ten the items that users liked come, from 0 to 1."
    )
    most_popular_ndcg_at_10: float | None = Field(
        None, description="The same for a list of the most popular items."
    )
    trending_ndcg_at_10: float | None = Field(
        None, description="The same for a list of what was trending, at the best half-life."
    )
    ndcg_difference_error: float | None = Field(
        None, description="The paired standard error of the difference from the stronger baseline."
    )
    list_users: int = Field(0, description="How many users' lists the NDCGs rest on.")
    coverage: float | None = Field(
        None, description="The share of the catalogue that appears in those lists."
    )
    signal_shares: dict[str, float] = Field({}, description="Each signal's share of the blend.")

    @computed_field(description="What the scores say, in plain words.")  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        lists, ratings = self.lists_verdict(), self.ratings_verdict()
        if lists == ratings == "unknown":
            return "There is too little data to tell how good this version is."
        sentences = [self.about_lists(lists)]
        if self.held_out_ratings:
            sentences.append(self.about_ratings(ratings))
        return " ".join(sentences)

    @computed_field(description="On lists, but `worse` also if ratings are.")  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "worse" if self.ratings_verdict() == "worse" else self.lists_verdict()

    def lists_verdict(self) -> Verdict:
        ours, error = self.ndcg_at_10, self.ndcg_difference_error
        if ours is None or error is None or self.list_users < MIN_SCORED_USERS:
            return "unknown"
        return _verdict(ours - self._stronger_baseline()[0], CLEAR_ERRORS * error)

    def ratings_verdict(self) -> Verdict:
        ours, theirs, error = self.rmse, self.biases_only_rmse, self.rmse_difference_error
        if ours is None or theirs is None or error is None or self.rating_users < MIN_SCORED_USERS:
            return "unknown"
        return _verdict(theirs - ours, CLEAR_ERRORS * error)

    def about_lists(self, verdict: Verdict) -> str:
        ours, (theirs, baseline) = self.ndcg_at_10 or 0, self._stronger_baseline()
        scores = f"NDCG@10 {ours:.3f} against {theirs:.3f}"
        beaten = baseline if baseline == _BESTSELLERS else f"{_BESTSELLERS}, and {baseline}"
        if verdict == "better" and theirs and ours >= 1.1 * theirs:
            return f"Lists beat {beaten} by {ours / theirs:.1f} times."
        return {
            "better": f"Lists beat {beaten} ({scores}).",
            "level": f"No clear difference shows between lists and {baseline}.",
            "worse": f"Lists are worse than {baseline} ({scores}).",
            "unknown": "There is too little data to judge lists.",
        }[verdict]

    def _stronger_baseline(self) -> tuple[float, str]:
        popular, trending = self.most_popular_ndcg_at_10 or 0, self.trending_ndcg_at_10 or 0
        return (trending, "what is trending") if trending > popular else (popular, _BESTSELLERS)

    def about_ratings(self, verdict: Verdict) -> str:
        ours, theirs = self.rmse or 0, self.biases_only_rmse or 0
        if verdict == "better":
            return f"Predicted ratings have {1 - ours / theirs:.1%} less error than biases alone."
        return {
            "level": "No clear difference shows between predicted ratings and biases alone.",
            "worse": "Predicted ratings are worse than biases alone "
            f"(RMSE {ours:.3f} against {theirs:.3f}).",
            "unknown": "There is too little data to judge predicted ratings.",
        }[verdict]


def _verdict(gain: float, margin: float) -> Verdict:
    return "better" if gain > margin else "worse" if gain < -margin else "level"


class DataCounts(BaseModel):
    ratings: int
    events: int
    users: int
    items: int


class RatingBin(BaseModel):
    rating: float
    count: int


class Details(BaseModel):
    """Other releases wrote some of the stored ones, so every field needs a default."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    model: str = "unknown"
    settings: dict[str, Any] = {}
    given_settings: dict[str, Any] | None = Field(None, description="PREDILECT_MODEL_PARAMS.")
    trainer_started_at: int = Field(
        0, description="When the process that trained it started, in Unix milliseconds."
    )
    ranker_settings: dict[str, Any] = Field(
        {}, description="What the list ranker learned: each event type's weight."
    )
    newest_time: int = Field(0, description="Of the rows that it learned from, in Unix seconds.")
    erasures: int = Field(0, description="How many users had been erased when it began.")
    data: DataCounts = Field(
        DataCounts(ratings=0, events=0, users=0, items=0), description="What it was trained on."
    )
    rows_left_out: int = Field(0, description="The oldest rows, which did not fit in memory.")
    rating_distribution: list[RatingBin] = []
    report_card: ReportCard = ReportCard()
    learning_curve: list[CurvePoint] = []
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
