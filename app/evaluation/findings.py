"""What `evaluate` and `tune` find. `--json` prints this, and the tables and report show it."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from app.evaluation.card import CLEAR_ERRORS
from app.evaluation.contenders import Contender
from app.evaluation.experiment import DataSummary, Evidence
from app.evaluation.metrics import METRICS
from app.evaluation.trials import Trial, behind, ranked


class Measure(BaseModel):
    value: float
    standard_error: float | None
    behind_best: float
    behind_best_error: float | None
    level_with_best: bool


class Step(BaseModel):
    step: int
    train_rmse: float
    validation_rmse: float | None


class Result(BaseModel):
    model: str
    params: dict[str, Any]
    scores: dict[str, Measure]
    fit_seconds: float
    curve: list[Step]
    failure: str | None

    @property
    def label(self) -> str:
        return Contender(self.model, self.params).label


class Comparison(BaseModel):
    data: DataSummary
    test: Evidence
    results: list[Result]


class Search(Comparison):
    """`results` are the grid's, best first. `references` are the untuned model and a baseline."""

    metric: str
    grid: dict[str, list[Any]]
    best_params: dict[str, Any]
    env: list[str]
    references: list[Result]
    final: Comparison | None  # the winner on the user's own test file


def results_of(trials: Sequence[Trial]) -> list[Result]:
    best = {metric: order[0] for metric in METRICS if (order := ranked(trials, metric))}
    return [
        Result(
            model=trial.contender.name,
            params=trial.contender.params,
            scores={metric: _measure(trial, best[metric], metric) for metric in trial.scores},
            fit_seconds=trial.fit_seconds,
            curve=[Step(**point._asdict()) for point in trial.curve],
            failure=trial.failure and trial.failure.detail,
        )
        for trial in trials
    ]


def _measure(trial: Trial, best: Trial, metric: str) -> Measure:
    (value, error), (gap, gap_error) = trial.scores[metric], behind(trial, best, metric)
    return Measure(
        value=value,
        standard_error=error,
        behind_best=gap,
        behind_best_error=gap_error,
        level_with_best=gap <= CLEAR_ERRORS * (gap_error or 0),
    )
