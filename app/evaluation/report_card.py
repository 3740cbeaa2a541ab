"""Trains a version, and scores it beside the baselines on rows that it did not see."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from app.data.arrays import Longs, Mask
from app.data.feedback import TrainingData
from app.data.progress import Progress, quiet
from app.evaluation.calibration import calibrate
from app.evaluation.card import ReportCard
from app.evaluation.held_out import Answers, HeldOut, Liking, catalogue_of, most_popular
from app.evaluation.metrics import coverage
from app.evaluation.splits import latest
from app.models.base import CurvePoint, Model
from app.models.biases import Biases
from app.models.ranker import RankerSettings, choose_settings, fit_ranker
from app.scoring.jit import MOST_ROWS_SIDE_BY_SIDE, thread_count
from app.scoring.recommender import Recommender
from app.scoring.relevance import Ranker
from app.scoring.snapshot import Snapshot

MOST_USERS = 2000
MOST_ROWS = 8000
MOST_OF_A_USER = 8
NEGLIGIBLE_SHARE = 0.01  # of all rows: a second fit to win them back is not worth its time


class Trained(NamedTuple):
    snapshot: Snapshot
    card: ReportCard
    curve: Sequence[CurvePoint]
    ranker_settings: RankerSettings


def train_and_score(data: TrainingData, model: Model, progress: Progress = quiet) -> Trained:
    """`data` holds at least one row. The snapshot has learned from all rows, or all but 1%."""
    held, liking = _hold_out(data)
    refit = np.count_nonzero(held) > NEGLIGIBLE_SHARE * len(data)
    if not refit:
        _keep_every_item(data, held)
    held_out = HeldOut(data.select(~held), data.select(held), liking)

    scored, curve, settings = _fit(held_out.train, model, None, progress)
    progress("scoring", 0)
    card = _calibrate_and_score(scored, held_out)
    progress("scoring", 1)
    if not refit and (scored.ratings or not len(held_out.rated)):
        return Trained(scored, card, curve, settings)

    del held_out
    snapshot, curve, _ = _fit(data, model, settings, progress)
    if snapshot.ratings and scored.ratings:
        snapshot.ratings.calibration = scored.ratings.calibration
    return Trained(snapshot, card, curve, settings)


def _hold_out(data: TrainingData) -> tuple[Mask, Liking]:
    """The latest few items of a bounded sample of users, and what counts as liking among them."""

    def how_many(counts: Longs) -> Longs:
        return np.where(counts > 1, (counts // 5).clip(1, MOST_OF_A_USER), 0)

    counts = np.diff(data.user_starts)
    users = np.random.default_rng(0).permutation(np.flatnonzero(counts > 1))[:MOST_USERS]
    sampled = np.zeros(data.user_count, np.bool_)
    sampled[users[np.cumsum(how_many(counts[users])) <= MOST_ROWS]] = True
    held = np.repeat(sampled, counts)
    sample = data.select(held)
    held[np.flatnonzero(held)] = latest(sample, how_many)
    return held, Liking.of(sample.ratings().values)


def _keep_every_item(data: TrainingData, held: Mask) -> None:
    """Gives back the rows of items that would be left without ratings, or without any row."""
    rows = np.flatnonzero(held)
    items, rated = data.items[rows], data.kinds == 0
    kept, kept_rated = np.zeros((2, data.item_count), np.bool_)
    kept[data.items[~held]] = True
    kept_rated[data.items[rated & ~held]] = True
    lost = items[~np.where(rated[rows], kept_rated[items], kept[items])]
    held[rows[np.isin(items, lost)]] = False


def _fit(
    data: TrainingData, model: Model, settings: RankerSettings | None, progress: Progress
) -> tuple[Snapshot, Sequence[CurvePoint], RankerSettings]:
    def lists(progress: Progress) -> tuple[Ranker, RankerSettings]:
        chosen = settings or choose_settings(data, progress)
        return fit_ranker(data, chosen, progress), chosen

    curve: Sequence[CurvePoint]
    if data.kinds.all():
        (ranker, chosen), scorer, curve = lists(progress), None, ()
    elif thread_count() > 1 and len(data) <= MOST_ROWS_SIDE_BY_SIDE:
        with ThreadPoolExecutor(1) as thread:  # each has serial steps, which the other fills
            fitting = thread.submit(lists, quiet)
            scorer, curve, _ = model.fit(data, progress)
            progress("fitting lists", 0)
            ranker, chosen = fitting.result()
    else:
        (ranker, chosen), (scorer, curve, _) = lists(progress), model.fit(data, progress)
    return Snapshot(scorer, ranker), curve, chosen


def _calibrate_and_score(snapshot: Snapshot, held_out: HeldOut) -> ReportCard:
    train, rated = held_out.train, held_out.rated
    if not len(held_out.test):
        return ReportCard()
    catalogue = catalogue_of(train)
    recommender = Recommender(snapshot, catalogue)
    profiles = list(held_out.profiles(recommender))
    ours = held_out.answer(recommender, "relevance", profiles)
    if snapshot.ratings and len(rated):
        snapshot.ratings.calibration = calibrate(
            recommender, profiles, held_out.raters, rated.items, rated.times, rated.values
        )
    biases = Biases().fit(train).scorer if snapshot.ratings else None
    baselines = Recommender(Snapshot(biases, most_popular(train)), catalogue)
    return _card(ours, held_out.answer(baselines, "relevance"), held_out)


def _card(ours: Answers, baselines: Answers, held_out: HeldOut) -> ReportCard:
    def compare(metric: str) -> tuple[float | None, float | None, float | None]:
        if metric not in ours.samples:
            return None, None, None
        mine, theirs = ours.samples[metric], baselines.samples[metric]
        return mine.score().value, theirs.score().value, mine.minus(theirs).score().error

    rmse, biases_rmse, rmse_error = compare("rmse")
    ndcg, popular_ndcg, ndcg_error = compare("ndcg")
    return ReportCard(
        rmse=rmse,
        biases_only_rmse=biases_rmse,
        rmse_difference_error=rmse_error,
        held_out_ratings=len(held_out.rated),
        rating_users=len(np.unique(held_out.raters)),
        ndcg_at_10=ndcg,
        most_popular_ndcg_at_10=popular_ndcg,
        ndcg_difference_error=ndcg_error,
        list_users=len(ours.lists),
        coverage=coverage(ours.lists, held_out.train.item_count) if len(ours.lists) else None,
    )
