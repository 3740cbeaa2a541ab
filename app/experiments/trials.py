"""Fits models on folds, scores them, and says which differences are beyond noise."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from app.data.aliases import Progress
from app.data.errors import InvalidInput, NoData, PredilectError
from app.data.feedback import TrainingData
from app.data.metrics import RATING_METRICS, CurvePoint, Sample, Score, coverage
from app.lists.catalogue import Catalogue
from app.lists.query import RankBy
from app.lists.ranker import most_popular, trending
from app.lists.recommender import Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.base import Model
from app.ratings.models.biases import Biases
from app.ratings.models.registry import MODELS, build_model
from app.training.asks import trend_of
from app.training.backtest import QUICK_RATING_MODEL, train_ranker
from app.training.held_out import HeldOut

RANKER = "relevance"
BASELINES = "global mean", "biases only", "most popular", "trending"
GLOBAL_MEAN, BIASES_ONLY, MOST_POPULAR, TRENDING = BASELINES
SAMPLE_ROWS = 2000  # enough to reach every kernel of a fit


@dataclass(frozen=True)
class ModelSpec:
    """A rating model, the list ranker or a baseline, with the settings given for it."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> ModelSpec:
        """From `NAME` or `NAME:SETTING=VALUE,SETTING=VALUE`."""
        name, _, rest = text.partition(":")
        if name not in (*MODELS, RANKER):
            choices = ", ".join([*MODELS, RANKER])
            raise InvalidInput(f"There is no model {name!r}. Choose from {choices}.")
        pairs = [parse_setting(part) for part in rest.split(",") if part]
        spec = cls(name, {setting: values[0] for setting, values in pairs})
        if name != RANKER:
            spec.settings()
        elif pairs:
            raise InvalidInput(f"{RANKER} has no settings: it learns its own mix of signals.")
        return spec

    @property
    def label(self) -> str:
        settings = map("{}={}".format, self.params, self.shown_params, strict=True)
        return " ".join([self.name, *settings])

    @property
    def shown_params(self) -> list[str]:
        return [show_value(value) for value in self.params.values()]

    @property
    def predicts_ratings(self) -> bool:
        return self.name not in (RANKER, MOST_POPULAR, TRENDING)

    def settings(self) -> Model:
        return Biases() if self.name == BIASES_ONLY else build_model(self.name, self.params)

    def fit(
        self, data: TrainingData, catalogue: Catalogue
    ) -> tuple[Snapshot, Sequence[CurvePoint]]:
        if self.name == RANKER:
            ratings = QUICK_RATING_MODEL.fit(data).scorer if data.has_ratings else None  # a signal
            return Snapshot(ratings, train_ranker(data, catalogue)[0]), ()
        counts = data.interest_counts()
        if not self.predicts_ratings:
            return Snapshot(None, (trending if self.name == TRENDING else most_popular)(counts)), ()
        fit = self.settings().fit(data)
        return Snapshot(fit.scorer, most_popular(counts)), fit.curve


def parse_specs(texts: Sequence[str]) -> list[ModelSpec]:
    names = [name for text in texts for name in ([*MODELS, RANKER] if text == "all" else [text])]
    return [ModelSpec.parse(name) for name in dict.fromkeys(names)]


def parse_setting(text: str) -> tuple[str, list[Any]]:
    """From `SETTING=VALUE,VALUE`. A value is JSON, or else text."""
    name, _, values = text.partition("=")
    if not name or not values:
        raise InvalidInput(f"Write a setting as NAME=VALUE, as in factors=50, not as {text!r}.")
    return name.strip(), [_parse_value(value.strip()) for value in dict.fromkeys(values.split(","))]


def show_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


@dataclass
class Trial:
    """A spec's results on one fold, or pooled over several. The curve is the first fold's."""

    spec: ModelSpec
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
    specs: Sequence[ModelSpec],
    folds: Sequence[HeldOut],
    catalogue: Catalogue,
    progress: Progress,
    *,
    lists: bool = True,
    threads: int = 1,
) -> list[Trial]:
    """One pooled trial for each spec. A failed fit, such as one that diverged, is recorded."""
    tasks = [(spec, fold) for spec in specs for fold in folds]
    trials: list[Trial] = []
    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(lambda task: _run_trial(task[0], task[1], catalogue, lists), tasks)
        for done, (spec, _) in enumerate(tasks):
            progress(spec.name, done / len(tasks))
            trials.append(next(results))
    return [_pooled(trials[at : at + len(folds)]) for at in range(0, len(trials), len(folds))]


def fit_on_a_sample(spec: ModelSpec, fold: HeldOut, catalogue: Catalogue) -> None:
    """Fits on a few rows, so that a fit's time does not count loading and compiling."""
    rows = np.arange(len(fold.train)) % (len(fold.train) // SAMPLE_ROWS + 1) == 0
    few = fold.train.select(rows)
    if few.has_ratings or not spec.predicts_ratings:
        with suppress(PredilectError):
            spec.fit(few, catalogue)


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


def _run_trial(spec: ModelSpec, fold: HeldOut, catalogue: Catalogue, lists: bool) -> Trial:
    if spec.predicts_ratings and not fold.train.has_ratings:
        return Trial(spec, failure=NoData("There are no ratings to train on."))
    if spec.name == GLOBAL_MEAN:
        mean = np.full(len(fold.rated), fold.train.ratings().values.mean(dtype=np.float64), "f4")
        return Trial(spec, fold.score_ratings(mean) if len(mean) else {})
    if not spec.predicts_ratings:
        fold = fold.for_ranker
    start = time.perf_counter()
    try:
        snapshot, curve = spec.fit(fold.train, catalogue)
    except PredilectError as error:
        return Trial(spec, failure=error)
    seconds = time.perf_counter() - start
    rank_by: RankBy = "rating" if spec.predicts_ratings else "relevance"
    recommender = Recommender(snapshot, catalogue)
    if not spec.predicts_ratings:
        recommender.trend = trend_of(fold.train.in_time_order())
    samples, listed = fold.answer(recommender, rank_by if lists else None)
    if not spec.predicts_ratings:
        samples = {name: sample for name, sample in samples.items() if name not in RATING_METRICS}
    covered = coverage(listed, len(catalogue)) if len(listed) else None
    return Trial(spec, samples, covered, seconds, curve)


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
        trials[0].spec,
        samples,
        float(np.mean(covered)) if covered else None,
        float(np.mean([trial.fit_seconds for trial in trials])),
        trials[0].curve,
    )
