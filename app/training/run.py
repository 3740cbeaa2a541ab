"""One training: hold rows out, fit, score beside the baselines, and fit again on all rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from app.data.aliases import Floats, Ints, Mask, Progress, Seconds, quiet
from app.data.feedback import TrainingData, is_rating
from app.data.metrics import CurvePoint, coverage
from app.data.splits import latest, latest_fifth, sample_users
from app.kernels.jit import MAX_ROWS_SIDE_BY_SIDE, thread_count
from app.lists.recommender import Profile, Recommender
from app.lists.signals.popularity import most_popular
from app.lists.signals.relevance import Ranker
from app.lists.signals.relevance_fit import RankerSettings, choose_settings, fit_ranker
from app.lists.snapshot import Snapshot
from app.ratings.models.base import Model
from app.ratings.models.biases import Biases
from app.ratings.scorer import COVERAGE, UNKNOWN_ITEM, Calibration
from app.training.details import DataCounts, Details, RatingBin, ReportCard
from app.training.held_out import HeldOut, LikedRatings, Scored, catalogue_of

# The constants of this file are guesses. These bound the rows that are held out.
MAX_USERS, MAX_ROWS, MAX_ROWS_PER_USER = 2000, 8000, 8
NEGLIGIBLE_SHARE = 0.01  # a second fit to win back this share of the rows is not worth its time
# An interval's defaults count as this many held-out ratings: for its mix of terms, and its width.
DEFAULT_SHAPE_ROWS, DEFAULT_WIDTH_ROWS = 1000, 10
# Held-out users are rarely new, so the fitted mix alone would drive the term for new users to zero.
MAX_FITTED_SHARE = 0.75
_MAX_BINS = 21  # of the rating distribution: enough for half steps from 0 to 10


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


def _hold_out(data: TrainingData) -> tuple[Mask, LikedRatings]:
    """The latest few items of a bounded sample of users, and what counts as liking among them."""
    how_many = partial(latest_fifth, max_rows=MAX_ROWS_PER_USER)
    counts = np.diff(data.user_starts)
    users = sample_users(counts, 2, MAX_USERS)
    sampled = np.zeros(data.user_count, np.bool_)
    sampled[users[np.cumsum(how_many(counts[users])) <= MAX_ROWS]] = True
    held = np.repeat(sampled, counts)
    sample = data.select(held)
    held[np.flatnonzero(held)] = latest(sample, how_many)
    return held, LikedRatings.of(sample.ratings().values)


def _keep_every_item(data: TrainingData, held: Mask) -> None:
    """Gives back the rows of items that would be left without ratings, or without any row."""
    rows = np.flatnonzero(held)
    items, rated = data.items[rows], is_rating(data.kinds)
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
    if not data.has_ratings:
        (ranker, chosen), scorer, curve = lists(progress), None, ()
    elif thread_count() > 1 and len(data) <= MAX_ROWS_SIDE_BY_SIDE:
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
            recommender, profiles, held_out.rating_users, rated.items, rated.times, rated.values
        )
    biases = Biases().fit(train).scorer if snapshot.ratings else None
    baselines = Recommender(Snapshot(biases, most_popular(train)), catalogue)
    return _card(ours, held_out.answer(baselines, "relevance"), held_out)


def _card(ours: Scored, baselines: Scored, held_out: HeldOut) -> ReportCard:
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
        rating_users=len(np.unique(held_out.rating_users)),
        ndcg_at_10=ndcg,
        most_popular_ndcg_at_10=popular_ndcg,
        ndcg_difference_error=ndcg_error,
        list_users=len(ours.lists),
        coverage=coverage(ours.lists, held_out.train.item_count) if len(ours.lists) else None,
    )


def calibrate(
    recommender: Recommender,
    profiles: Sequence[Profile],
    users: Ints,
    items: Ints,
    times: Seconds,
    ratings: Floats,
) -> Calibration:
    """Sets the interval: weighs its terms by how they explain errors, then scales to the coverage.

    The arguments are those of `Recommender.predict`, and the true ratings, which neither the fit
    nor the profiles have seen. The fewer they are, the closer the result is to the default.
    """
    scorer, count = recommender.ratings, len(ratings)
    estimates = recommender.predict(profiles, users, items, times) if count else None
    if scorer is None or estimates is None:
        return Calibration()
    squares = ((ratings - estimates.ratings) / scorer.scale.std).astype(np.float64) ** 2
    noise, rated = np.array(
        [(p.user_factors.noise, p.user_factors.count) for p in profiles if p.user_factors]
    )[users].T
    support = np.where(items == UNKNOWN_ITEM, 0, scorer.vectors.support[items])
    # One column for each field of `Calibration`, in its order.
    terms = np.column_stack([np.ones(count), noise, (1 + rated) ** -0.5, (1 + support) ** -0.5])

    default = np.array(Calibration())
    usual = terms @ default
    fitted = nnls(terms / usual[:, None], squares / usual)[0]
    fitted *= usual.mean() / max((terms @ fitted).mean(), 1e-12)
    share = min(count / (count + DEFAULT_SHAPE_ROWS), MAX_FITTED_SHARE)
    weights = share * fitted + (1 - share) * default

    stretch = np.quantile(squares / (terms @ weights), COVERAGE, method="weibull")
    stretch = (count * stretch + DEFAULT_WIDTH_ROWS) / (count + DEFAULT_WIDTH_ROWS)
    return Calibration(*(stretch * weights).tolist())


def describe(data: TrainingData, trained: Trained) -> Details:
    """The details that follow from the data and the fit."""
    ratings = data.values[is_rating(data.kinds)]
    counts = DataCounts(
        ratings=len(ratings),
        events=len(data) - len(ratings),
        users=data.user_count,
        items=data.item_count,
    )
    return Details(
        ranker_settings=trained.ranker_settings.model_dump(),
        data=counts,
        rating_distribution=_distribution(ratings),
        report_card=trained.card,
        learning_curve=list(trained.curve),
    )


def _distribution(ratings: Floats) -> list[RatingBin]:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) > _MAX_BINS:
        counts, edges = np.histogram(values.astype(np.float64), _MAX_BINS - 1, weights=counts)
        values = (edges[:-1] + edges[1:]) / 2
    bins = zip(values.tolist(), counts.tolist(), strict=True)
    return [RatingBin(rating=round(value, 4), count=count) for value, count in bins]
