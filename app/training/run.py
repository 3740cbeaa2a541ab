"""One training: fit the rating model and the list ranker, and score both on unseen rows."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from app.data.aliases import Floats, Ints, Mask, Progress, Seconds, quiet
from app.data.feedback import EVENT_KINDS, RatingRange, TrainingData, is_rating
from app.data.metrics import CurvePoint, Sample, coverage
from app.data.splits import latest, latest_fifth, sample_users
from app.kernels.jit import MAX_ROWS_SIDE_BY_SIDE, thread_count
from app.lists.baskets import fit_baskets
from app.lists.catalogue import Catalogue
from app.lists.ranker import most_popular
from app.lists.recommender import Profile, Recommender
from app.lists.snapshot import Snapshot
from app.ratings.models.base import Model
from app.ratings.models.biases import Biases
from app.ratings.scorer import COVERAGE, UNKNOWN_ITEM, Calibration, RatingScorer
from app.training import gate
from app.training.backtest import ListScores, Live, train_ranker, without_deleted
from app.training.details import DataCounts, Details, RatingBin, ReportCard
from app.training.held_out import HeldOut, LikedRatings, catalogue_of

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
    objection: str | None  # the gate's


class _RatingFit(NamedTuple):
    scorer: RatingScorer | None = None
    curve: Sequence[CurvePoint] = ()
    card: ReportCard = ReportCard()
    beside_live: gate.Paired | None = None


def train_and_score(
    data: TrainingData,
    model: Model,
    progress: Progress = quiet,
    scale: RatingRange | None = None,
    live: tuple[Snapshot, int] | None = None,
) -> Trained:
    """`data` has rows. `live` is the snapshot in service, and its newest row's time."""
    catalogue = catalogue_of(data)
    data = without_deleted(data, catalogue)
    in_service = Live(Recommender(live[0], catalogue), live[1]) if live else None
    fit_lists = partial(train_ranker, data, catalogue, scale, in_service)
    fit_ratings = partial(_train_ratings, data, catalogue, model, in_service, progress)
    if not data.has_ratings:
        (ranker, scores), ratings = fit_lists(progress), _RatingFit()
    elif thread_count() > 1 and len(data) <= MAX_ROWS_SIDE_BY_SIDE:
        with ThreadPoolExecutor(1) as thread:  # each has serial steps, which the other fills
            fitting = thread.submit(fit_lists, quiet)
            ratings = fit_ratings()
            progress("fitting lists", 0)
            ranker, scores = fitting.result()
    else:
        (ranker, scores), ratings = fit_lists(progress), fit_ratings()

    baskets = fit_baskets(data, catalogue)

    card, lists_beside_live = ratings.card, None
    if scores:
        card = card.model_copy(update=_list_figures(scores, data))
        compared = ~np.isnan(scores.live)
        lists_beside_live = gate.Paired(
            scores.users[compared], scores.ours[compared], scores.live[compared]
        )
    objection = gate.objection(lists_beside_live, ratings.beside_live)
    return Trained(Snapshot(ratings.scorer, ranker, baskets), card, ratings.curve, objection)


def _list_figures(scores: ListScores, data: TrainingData) -> dict[str, object]:
    stronger = max(scores.most_popular, scores.trending, key=np.mean)
    difference = Sample.of(scores.ours - stronger, scores.users, data.user_count)
    return {
        "ndcg_at_10": float(scores.ours.mean()),
        "most_popular_ndcg_at_10": float(scores.most_popular.mean()),
        "trending_ndcg_at_10": float(scores.trending.mean()),
        "ndcg_difference_error": difference.score().error,
        "list_users": len(np.unique(scores.users)),
        "coverage": coverage(np.concatenate(scores.lists), data.item_count),
        "signal_shares": scores.shares,
    }


def _train_ratings(
    data: TrainingData, catalogue: Catalogue, model: Model, live: Live | None, progress: Progress
) -> _RatingFit:
    """Holds rows out, fits and scores. It then fits on all rows, unless few were held out."""
    held, liking = _hold_out(data)
    refit = np.count_nonzero(held) > NEGLIGIBLE_SHARE * len(data)
    if not refit:
        _keep_every_item(data, held)
    held_out = HeldOut(data.select(~held), data.select(held), liking)
    scored = _RatingFit()
    if held_out.train.has_ratings:
        scorer, curve, _ = model.fit(held_out.train, progress)
        progress("scoring", 0)
        scored = _RatingFit(scorer, curve, *_calibrate_and_score(scorer, held_out, catalogue, live))
        if not refit:
            return scored

    del held_out
    scorer, curve, _ = model.fit(data, progress)
    if scored.scorer:
        scorer.calibration = scored.scorer.calibration
    return scored._replace(scorer=scorer, curve=curve)


def _hold_out(data: TrainingData) -> tuple[Mask, LikedRatings]:
    """The latest few items of a bounded sample of the users who rate, and what counts as liking."""
    how_many = partial(latest_fifth, max_rows=MAX_ROWS_PER_USER)
    counts = np.diff(data.user_starts)
    rates = np.bincount(data.users[is_rating(data.kinds)], minlength=data.user_count) > 0
    users = sample_users(counts * rates, 2, MAX_USERS)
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


def _calibrate_and_score(
    scorer: RatingScorer, held_out: HeldOut, catalogue: Catalogue, live: Live | None
) -> tuple[ReportCard, gate.Paired | None]:
    rated = held_out.rated
    if not len(rated):
        return ReportCard(), None
    pairs = held_out.rating_users, rated.items, rated.times

    def predicting_with(ratings: RatingScorer) -> tuple[Recommender, list[Profile]]:
        no_lists = most_popular(np.zeros(0, np.float32))
        recommender = Recommender(Snapshot(ratings, no_lists), catalogue)
        return recommender, list(held_out.profiles(recommender))

    def predicted(recommender: Recommender, profiles: list[Profile]) -> Floats:
        estimates = recommender.predict(profiles, *pairs)
        assert estimates
        return estimates.ratings

    served = predicting_with(scorer)
    scorer.calibration = calibrate(served[0], served[1], *pairs, rated.values)
    ours = held_out.score_ratings(ratings := predicted(*served))["rmse"]
    baseline = predicting_with(Biases().fit(held_out.train).scorer)
    theirs = held_out.score_ratings(predicted(*baseline))["rmse"]
    card = ReportCard(
        rmse=ours.score().value,
        biases_only_rmse=theirs.score().value,
        rmse_difference_error=ours.minus(theirs).score().error,
        held_out_ratings=len(rated),
        rating_users=len(np.unique(rated.users)),
    )
    if not (live and live.recommender.ratings):
        return card, None
    both = np.array([ratings, predicted(*predicting_with(live.recommender.ratings))], np.float64)
    is_new = rated.times > live.newest_time
    return card, gate.Paired(rated.users[is_new], *((both - rated.values) ** 2)[:, is_new])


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
    weights = trained.snapshot.ranker.grading.kind_weights
    return Details(
        ranker_settings={
            name: round(float(weights[kind]), 3) for name, kind in EVENT_KINDS.items()
        },
        newest_time=min(int(data.times.max()), int(time.time())),
        data=counts,
        rating_distribution=_distribution(ratings),
        report_card=trained.card,
        learning_curve=list(trained.curve),
    )


def _distribution(ratings: Floats) -> list[RatingBin]:
    distinct, counts = np.unique(ratings, return_counts=True)
    values = distinct.astype(np.float64)
    if len(values) > _MAX_BINS:
        counts, edges = np.histogram(values, _MAX_BINS - 1, weights=counts)
        values = (edges[:-1] + edges[1:]) / 2
    bins = zip(values.tolist(), counts.tolist(), strict=True)
    return [RatingBin(rating=round(value, 4), count=count) for value, count in bins]
