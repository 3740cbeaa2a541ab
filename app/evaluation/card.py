"""A version's report card, and the gate that reads it. Importing this loads only pydantic."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

Verdict = Literal["better", "level", "worse", "unknown"]

FEWEST_USERS = 30  # below this, a standard error is itself mostly noise
# The sentence speaks of any difference beyond noise. The gate runs at every retraining, so it
# asks for more evidence, and for a loss that users would notice.
CLEAR_ERRORS, GATE_ERRORS = 2, 3
GATE_RMSE_SHARE, GATE_NDCG_SHARE = 0.02, 0.1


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
    ndcg_difference_error: float | None = Field(
        None, description="The paired standard error of the difference between the two NDCGs."
    )
    list_users: int = Field(0, description="How many users' lists the NDCGs rest on.")
    coverage: float | None = Field(
        None, description="The share of the catalogue that appears in those lists."
    )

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

    def lists_verdict(self, errors: float = CLEAR_ERRORS, share: float = 0) -> Verdict:
        ours, theirs, error = (
            self.ndcg_at_10,
            self.most_popular_ndcg_at_10,
            self.ndcg_difference_error,
        )
        if ours is None or theirs is None or error is None or self.list_users < FEWEST_USERS:
            return "unknown"
        return _verdict(ours - theirs, max(errors * error, share * theirs))

    def ratings_verdict(self, errors: float = CLEAR_ERRORS, share: float = 0) -> Verdict:
        ours, theirs, error = self.rmse, self.biases_only_rmse, self.rmse_difference_error
        if ours is None or theirs is None or error is None or self.rating_users < FEWEST_USERS:
            return "unknown"
        return _verdict(theirs - ours, max(errors * error, share * theirs))

    def about_lists(self, verdict: Verdict) -> str:
        ours, theirs = self.ndcg_at_10 or 0, self.most_popular_ndcg_at_10 or 0
        scores = f"NDCG@10 {ours:.3f} against {theirs:.3f}"
        if verdict == "better" and theirs and ours >= 1.1 * theirs:
            return f"Lists beat your bestsellers by {ours / theirs:.1f} times."
        return {
            "better": f"Lists beat your bestsellers ({scores}).",
            "level": "No clear difference shows between lists and your bestsellers.",
            "worse": f"Lists are worse than your bestsellers ({scores}).",
            "unknown": "There is too little data to judge lists.",
        }[verdict]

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


def held_back_because(candidate: ReportCard, live: ReportCard) -> str | None:
    """Why automatic retraining should not serve `candidate`, or None.

    Each card is read against its own baselines, since the two were scored on different rows.
    A live version that had too little data to be judged is not known to be sound.
    """
    lists, ratings = _gate_verdicts(candidate)
    live_lists, live_ratings = _gate_verdicts(live)
    if "worse" in (live_lists, live_ratings):
        return None
    if lists == "worse" and live_lists != "unknown":
        return candidate.about_lists(lists)
    if ratings == "worse" and live_ratings != "unknown":
        return candidate.about_ratings(ratings)
    return None


def _gate_verdicts(card: ReportCard) -> tuple[Verdict, Verdict]:
    return (
        card.lists_verdict(GATE_ERRORS, GATE_NDCG_SHARE),
        card.ratings_verdict(GATE_ERRORS, GATE_RMSE_SHARE),
    )


def _verdict(gain: float, margin: float) -> Verdict:
    return "better" if gain > margin else "worse" if gain < -margin else "level"
