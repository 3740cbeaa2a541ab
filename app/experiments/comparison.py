"""`evaluate` and `tune`, and what they find. `--json` prints that; tables and reports show it."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from app.data.aliases import Progress, quiet
from app.data.errors import InvalidInput, NoData
from app.data.metrics import LIST_METRICS, METRICS, CurvePoint
from app.experiments.experiment import DataSummary, Experiment, TestSummary
from app.experiments.trials import (
    BASELINES,
    BIASES_ONLY,
    MOST_POPULAR,
    RANKER,
    TRENDING,
    ModelSpec,
    Trial,
    behind,
    fit_on_a_sample,
    ranked,
    run_trials,
)
from app.kernels.jit import MAX_ROWS_SIDE_BY_SIDE, limit_threads, thread_count
from app.ratings.models.registry import build_model
from app.training.details import CLEAR_ERRORS


class Measure(BaseModel):
    value: float
    standard_error: float | None
    behind_best: float
    behind_best_error: float | None
    level_with_best: bool


class Result(BaseModel):
    model: str
    params: dict[str, Any]
    scores: dict[str, Measure]
    fit_seconds: float
    curve: list[CurvePoint]
    failure: str | None

    @property
    def label(self) -> str:
        return ModelSpec(self.model, self.params).label


class Comparison(BaseModel):
    data: DataSummary
    test: TestSummary
    results: list[Result]


class Tuning(Comparison):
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
            model=trial.spec.name,
            params=trial.spec.params,
            scores={metric: _measure(trial, best[metric], metric) for metric in trial.scores},
            fit_seconds=trial.fit_seconds,
            curve=list(trial.curve),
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


def compare(
    experiment: Experiment, specs: Sequence[ModelSpec], progress: Progress = quiet
) -> Comparison:
    """Scores models beside the baselines. Fits run one at a time, so that their times are true."""
    folds = [experiment.given] if experiment.given else experiment.folds()
    specs = experiment.suited(specs)
    for spec in specs:
        progress(f"preparing {spec.name}", 0)
        fit_on_a_sample(spec, folds[0], experiment.catalogue)
    names = [name for name in BASELINES if name != TRENDING or experiment.plan.split == "time"]
    baselines = experiment.suited([ModelSpec(name) for name in names])
    trials = run_trials(specs + baselines, folds, experiment.catalogue, progress)
    if trials[0].failure and all(trial.failure for trial in trials[: len(specs)]):
        raise trials[0].failure
    return Comparison(
        data=DataSummary.of(experiment.data),
        test=experiment.describe(folds),
        results=results_of(trials),
    )


def search(
    experiment: Experiment,
    base: ModelSpec,
    grid: dict[str, list[Any]] | None = None,
    metric: str = "rmse",
    progress: Progress = quiet,
) -> Tuning:
    """Tries a grid of settings. `base` holds the fixed ones. A test file never picks the winner."""
    if base.name == RANKER:
        raise InvalidInput("The list ranker picks its own settings. Name a rating model.")
    experiment.suited([base])
    if metric not in METRICS:
        raise InvalidInput(f"There is no metric {metric!r}. Choose from {', '.join(METRICS)}.")
    grid = grid or {k: v for k, v in build_model(base.name).grid.items() if k not in base.params}
    if not grid:
        raise InvalidInput("Every setting of the model's grid is fixed. Give a --grid to search.")
    candidates = [
        ModelSpec(base.name, base.params | dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    for candidate in candidates:
        candidate.settings()
    lists = metric in LIST_METRICS
    references = [ModelSpec(base.name), ModelSpec(MOST_POPULAR if lists else BIASES_ONLY)]

    folds = experiment.folds()
    with _side_by_side(len(experiment.data)) as threads:
        everyone, catalogue = candidates + references, experiment.catalogue
        trials = run_trials(everyone, folds, catalogue, progress, lists=lists, threads=threads)
    tried = trials[: len(candidates)]
    if not (order := ranked(tried, metric)):
        raise tried[0].failure or NoData(f"No held-out row can be scored by {metric}.")
    failed = [trial for trial in tried if trial.failure]
    results = results_of(order + failed + trials[len(candidates) :])
    best = order[0].spec
    return Tuning(
        data=DataSummary.of(experiment.data),
        test=experiment.describe(folds),
        results=results[: -len(references)],
        metric=metric,
        grid=grid,
        best_params=best.params,
        env=env_lines(best),
        references=results[-len(references) :],
        final=compare(experiment, [best], progress) if experiment.given else None,
    )


def env_lines(spec: ModelSpec) -> list[str]:
    """Single quotes keep the JSON whole, both in a `.env` file and in a shell."""
    params = json.dumps(spec.params, separators=(",", ":"))
    return [f"PREDILECT_MODEL={spec.name}", f"PREDILECT_MODEL_PARAMS='{params}'"]


@contextmanager
def _side_by_side(rows: int) -> Iterator[int]:
    """How many fits to run at once. Kernels release the GIL, so threads do, and share the data."""
    cores = thread_count()
    fits = cores if rows <= MAX_ROWS_SIDE_BY_SIDE else 1
    limit_threads(1 if fits > 1 else cores)
    try:
        yield fits
    finally:
        limit_threads(cores)
