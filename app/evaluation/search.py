"""`tune`: a cross-validated search over a grid of settings."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.data.errors import InvalidInput, NoData
from app.data.progress import Progress, quiet
from app.evaluation.compare import compare
from app.evaluation.contenders import BIASES_ONLY, MOST_POPULAR, RANKER, Contender
from app.evaluation.experiment import DataSummary, Experiment
from app.evaluation.findings import Search, results_of
from app.evaluation.metrics import LIST_METRICS, METRICS
from app.evaluation.trials import ranked, run_trials
from app.scoring.jit import MOST_ROWS_SIDE_BY_SIDE, limit_threads, thread_count


def search(
    experiment: Experiment,
    base: Contender,
    grid: dict[str, list[Any]] | None = None,
    metric: str | None = None,
    progress: Progress = quiet,
) -> Search:
    """`base` holds the settings that stay fixed. A test file never picks the winner."""
    experiment.suited([base])
    metric = _checked(metric or ("rmse" if base.predicts else "ndcg"), base)
    grid = grid or {k: v for k, v in base.settings().grid.items() if k not in base.params}
    if not grid:
        raise InvalidInput("Every setting of the model's grid is fixed. Give a --grid to search.")
    candidates = [
        Contender(base.name, base.params | dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    for candidate in candidates:
        candidate.settings()
    lists = metric in LIST_METRICS
    references = [Contender(base.name), Contender(MOST_POPULAR if lists else BIASES_ONLY)]

    folds = experiment.folds()
    with _side_by_side(len(experiment.data)) as threads:
        everyone, catalogue = candidates + references, experiment.catalogue
        trials = run_trials(everyone, folds, catalogue, progress, lists=lists, threads=threads)
    tried = trials[: len(candidates)]
    if not (order := ranked(tried, metric)):
        raise tried[0].failure or NoData(f"No held-out row can be scored by {metric}.")
    failed = [trial for trial in tried if trial.failure]
    results = results_of(order + failed + trials[len(candidates) :])
    best = order[0].contender
    return Search(
        data=DataSummary.of(experiment.data),
        test=experiment.describe(folds),
        results=results[: -len(references)],
        metric=metric,
        grid=grid,
        best_params=best.params,
        env=[] if base.name == RANKER else env_lines(best),
        references=results[-len(references) :],
        final=compare(experiment, [best], progress) if experiment.given else None,
    )


def env_lines(contender: Contender) -> list[str]:
    """Single quotes keep the JSON whole, both in a `.env` file and in a shell."""
    params = json.dumps(contender.params, separators=(",", ":"))
    return [f"PREDILECT_MODEL={contender.name}", f"PREDILECT_MODEL_PARAMS='{params}'"]


def _checked(metric: str, base: Contender) -> str:
    allowed = METRICS if base.predicts else LIST_METRICS
    if metric not in allowed:
        raise InvalidInput(
            f"{base.name} cannot be tuned for {metric!r}. Choose from {', '.join(allowed)}."
        )
    return metric


@contextmanager
def _side_by_side(rows: int) -> Iterator[int]:
    """How many fits to run at once. Kernels release the GIL, so threads do, and share the data."""
    cores = thread_count()
    fits = cores if rows <= MOST_ROWS_SIDE_BY_SIDE else 1
    limit_threads(1 if fits > 1 else cores)
    try:
        yield fits
    finally:
        limit_threads(cores)
