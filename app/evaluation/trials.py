"""Fits contenders on folds, scores them, and says which differences are beyond noise."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from app.data.errors import NoData, PredilectError
from app.data.progress import Progress
from app.evaluation.contenders import GLOBAL_MEAN, Contender
from app.evaluation.held_out import HeldOut
from app.evaluation.metrics import RATING_METRICS, Sample, Score, coverage
from app.models.base import CurvePoint
from app.scoring.catalogue import Catalogue
from app.scoring.recommender import RankBy, Recommender

WARM_UP_ROWS = 2000


@dataclass
class Trial:
    """A contender's results on one fold, or pooled over several. The curve is the first fold's."""

    contender: Contender
    samples: dict[str, Sample] = field(default_factory=dict)
    coverage: float | None = None
    fit_seconds: float = 0
    curve: Sequence[CurvePoint] = ()
    failure: PredilectError | None = None

    @property
    def scores(self) -> dict[str, Score]:
        scores = {metric: sample.score() for metric, sample in self.samples.items()}
        return scores if self.coverage is None else scores | {"coverage": Score(self.coverage)}


def run_trials(
    contenders: Sequence[Contender],
    folds: Sequence[HeldOut],
    catalogue: Catalogue,
    progress: Progress,
    *,
    lists: bool = True,
    threads: int = 1,
) -> list[Trial]:
    """One pooled trial for each contender. A failed fit, such as one that diverged, is recorded."""
    tasks = [(contender, fold) for contender in contenders for fold in folds]
    trials: list[Trial] = []
    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(lambda task: _try(task[0], task[1], catalogue, lists), tasks)
        for done, (contender, _) in enumerate(tasks):
            progress(contender.name, done / len(tasks))
            trials.append(next(results))
    return [_pooled(trials[at : at + len(folds)]) for at in range(0, len(trials), len(folds))]


def warm_up(contender: Contender, fold: HeldOut) -> None:
    """Fits on a few rows, so that a fit's time does not count loading and compiling."""
    rows = np.arange(len(fold.train)) % (len(fold.train) // WARM_UP_ROWS + 1) == 0
    few = fold.train.select(rows)
    if not (contender.predicts and few.kinds.all()):
        with suppress(PredilectError):
            contender.fit(few)


def ranked(trials: Sequence[Trial], metric: str) -> list[Trial]:
    """The trials that have this metric, best first."""
    sign = 1 if metric in RATING_METRICS else -1
    scored = [trial for trial in trials if metric in trial.scores]
    return sorted(scored, key=lambda trial: sign * trial.scores[metric].value)


def behind(trial: Trial, best: Trial, metric: str) -> Score:
    """Paired on the same rows, so it shows differences that the two scores' own errors hide."""
    if metric not in trial.samples:
        return Score(best.scores[metric].value - trial.scores[metric].value)
    difference, error = trial.samples[metric].minus(best.samples[metric]).score()
    return Score(abs(difference), error)


def _try(contender: Contender, fold: HeldOut, catalogue: Catalogue, lists: bool) -> Trial:
    if contender.predicts and fold.train.kinds.all():
        return Trial(contender, failure=NoData("There are no ratings to train on."))
    if contender.name == GLOBAL_MEAN:
        mean = np.full(len(fold.rated), fold.train.ratings().values.mean(dtype=np.float64), "f4")
        return Trial(contender, fold.score_ratings(mean) if len(mean) else {})
    if not contender.predicts:
        fold = fold.for_ranker
    start = time.perf_counter()
    try:
        snapshot, curve = contender.fit(fold.train)
    except PredilectError as error:
        return Trial(contender, failure=error)
    seconds = time.perf_counter() - start
    rank_by: RankBy = "rating" if contender.predicts else "relevance"
    samples, listed = fold.answer(Recommender(snapshot, catalogue), rank_by if lists else None)
    covered = coverage(listed, len(catalogue)) if len(listed) else None
    return Trial(contender, samples, covered, seconds, curve)


def _pooled(trials: Sequence[Trial]) -> Trial:
    for trial in trials:
        if trial.failure:
            return trial
    samples = {
        metric: reduce(Sample.plus, (t.samples[metric] for t in trials if metric in t.samples))
        for metric in dict.fromkeys(metric for trial in trials for metric in trial.samples)
    }
    covered = [trial.coverage for trial in trials if trial.coverage is not None]
    return Trial(
        trials[0].contender,
        samples,
        float(np.mean(covered)) if covered else None,
        float(np.mean([trial.fit_seconds for trial in trials])),
        trials[0].curve,
    )
