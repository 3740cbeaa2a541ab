"""Training the list ranker: a backtest, from which the blend learns, and then a fit on all rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Floats, Ints, Progress, quiet
from app.data.feedback import KIND_WEIGHTS, Kind, RatingRange, TrainingData, is_rating
from app.data.metrics import ndcg
from app.lists.blend import Example, learn_blend
from app.lists.catalogue import Catalogue
from app.lists.log import Log
from app.lists.query import ListQuery
from app.lists.ranker import Candidates, Ranker
from app.lists.recommender import Recommender
from app.lists.signals.base import Request
from app.lists.signals.trend import HALF_LIVES, Trending
from app.lists.snapshot import Snapshot
from app.lists.taste import ALL, Grading, taste_of
from app.ratings.models.bayes import BayesianBiasSVD
from app.training.asks import Ask, is_liked, is_short_visit, windows_of
from app.training.details import MIN_SCORED_USERS

LIST_LENGTH = 10
# The rest are round guesses.
_REPORTED_SHARE = 0.25  # the last asks, which the scored blend does not learn from
# A quick fit that has not seen the asks stands in for the rating model.
QUICK_RATING_MODEL = BayesianBiasSVD(factors=15, sweeps=10)
_ASKS_FOR_KINDS, _KIND_PRIOR_ASKS = 1500, 100
_MIN_KIND_WEIGHT, _MAX_KIND_WEIGHT = 0.02, 1.5


class ListScores(NamedTuple):
    """NDCG@10 for each reported ask, with what the user had seen hidden.

    `live` is that of the version in service, and NaN for asks whose rows it may have learned from.
    """

    users: Ints
    ours: Doubles
    most_popular: Doubles
    trending: Doubles
    live: Doubles
    lists: list[Ints]
    shares: dict[str, float]
    best_half_life: int  # which gave `trending`


class Live(NamedTuple):
    """The version in service, and the time of the newest row that it learned from."""

    recommender: Recommender
    newest_time: int


@dataclass
class _Record:
    """One ask as the ranker saw it. `new_wanted` are the liked items that were new to the user."""

    user: int
    candidates: Candidates
    gains: Floats
    new_wanted: set[int]
    other_lists: list[Ints]  # the most popular, and perhaps the live version's
    is_short_visit: bool


def grading_of(data: TrainingData, scale: RatingRange | None = None) -> Grading:
    """Without a declared scale, the ratings' own range is taken for it."""
    ratings = data.values[is_rating(data.kinds)]
    if not len(ratings):
        return Grading(*scale) if scale else Grading()
    lowest, highest = scale or (float(ratings.min()), float(ratings.max()))
    mean, std = float(ratings.mean(dtype=np.float64)), float(ratings.std(dtype=np.float64))
    if ratings.min() == ratings.max():  # one value for everything can only mean "liked"
        return Grading(mean - 1, mean)
    return Grading(float(lowest), float(highest), mean, std)


def without_deleted(data: TrainingData, catalogue: Catalogue) -> TrainingData:
    deleted = catalogue.deleted()
    return data.select(~deleted[data.items]) if deleted.any() else data


def train_ranker(
    data: TrainingData,
    catalogue: Catalogue,
    scale: RatingRange | None = None,
    live: Live | None = None,
    progress: Progress = quiet,
) -> tuple[Ranker, ListScores | None]:
    grading = grading_of(data, scale)
    data = without_deleted(data, catalogue).in_time_order()
    if not len(data):
        return Ranker.untrained(np.zeros(data.item_count, np.float32), grading), None

    grading, records = _backtest(data, catalogue, grading, live, progress)
    progress("fitting lists", 0)
    ranker = Ranker.fit(Log(data, catalogue, grading))
    examples = [Example(record.candidates.columns, record.gains) for record in records]
    first_reported = round((1 - _REPORTED_SHARE) * len(records))
    ranker.blend = learn_blend(ranker.blend.built_in, examples[:first_reported])
    scores = _score(ranker, records[first_reported:])
    if scores and len(scores.users) >= MIN_SCORED_USERS:
        ranker.signal(Trending).half_life = scores.best_half_life
    ranker.blend = learn_blend(ranker.blend.built_in, examples)
    return ranker, scores


def _backtest(
    data: TrainingData,
    catalogue: Catalogue,
    grading: Grading,
    live: Live | None,
    progress: Progress,
) -> tuple[Grading, list[_Record]]:
    """Its models and its copies of the rows are freed on return, before the final fit."""
    windows, records = windows_of(data, catalogue, grading), list[_Record]()
    ratings = None
    for number, window in enumerate(windows):
        progress("backtest", number / len(windows))
        if not len(past := data.select(window.past)):
            continue
        if number == 0 and past.has_ratings:  # before the log, so the two do not add up in memory
            ratings = QUICK_RATING_MODEL.fit(past).scorer
        log = Log(past, catalogue, grading)
        del past  # fitting the ranker needs the memory
        if number == 0:
            grading = log.grading = _learn_kind_weights(log, window.asks())
        recommender = Recommender(Snapshot(ratings, Ranker.fit(log)), catalogue)
        del log
        records += _record(recommender, window.asks(), live)
    return grading, records


def _learn_kind_weights(log: Log, asks: Iterable[Ask]) -> Grading:
    """A kind weighs by how much the items that got it resemble what their user chose next."""
    grading, weights = log.grading, log.grading.kind_weights
    counts = np.bincount(log.summary.kinds, minlength=len(weights))
    is_learned = (counts > 0) & (weights > 0)
    if np.count_nonzero(is_learned) < 2:
        return grading
    factors = log.factors - log.support @ log.factors / log.support.sum()
    likeness, seen_in = np.zeros((2, len(weights)))
    for ask in islice((ask for ask in asks if len(ask.history.items)), _ASKS_FOR_KINDS):
        taste, wanted = taste_of(ask.history, grading, log.item_count), ask.wanted.items
        is_evidence = (taste.weights[:, ALL] > 0) & (log.support[taste.items] > 0)
        is_new = (wanted[:, None] != taste.items).all(axis=1)
        wanted, kinds = wanted[is_new & (log.support[wanted] > 0)], taste.kinds[is_evidence]
        if len(wanted):
            cosines = factors[taste.items[is_evidence]] @ factors[wanted].mean(axis=0)
            sizes = np.bincount(kinds, minlength=len(weights))
            likeness += np.bincount(kinds, cosines, len(weights)) / np.maximum(sizes, 1)
            seen_in += sizes > 0
    if likeness.sum() <= 0:
        return grading
    # Measured weights are scaled to the same mean as the guesses. A rating's stays 1, as its grade
    # is read on a fixed scale, so where ratings say little the events' weights rise instead.
    measured = likeness / np.maximum(seen_in, 1) * (seen_in @ weights) / likeness.sum()
    believed = seen_in / (seen_in + _KIND_PRIOR_ASKS)
    learned = np.maximum(believed * measured + (1 - believed) * weights, _MIN_KIND_WEIGHT)
    learned = (learned / learned[Kind.RATING]).clip(_MIN_KIND_WEIGHT, _MAX_KIND_WEIGHT)
    return grading._replace(kind_weights=np.where(is_learned, learned, weights).astype(np.float32))


def list_for(recommender: Recommender, ask: Ask, query: ListQuery) -> Ints:
    """The list that a server would have given at that moment."""
    recommender.trend = ask.trend
    return recommender.recommend_among(recommender.profile(ask.history), query, ask.exists).items


def _request(recommender: Recommender, ask: Ask) -> Request:
    recommender.trend = ask.trend
    return recommender.request(recommender.profile(ask.history), ask.exists)


def _record(recommender: Recommender, asks: Iterable[Ask], live: Live | None) -> list[_Record]:
    ranker, records = recommender.ranker, []
    by_popularity = np.argsort(-ranker.vectors.support, kind="stable").astype(np.int32)
    for ask in asks:
        wanted = ask.wanted.select(is_liked(ask.wanted, ranker.grading))
        if not len(wanted.items):
            continue
        request = _request(recommender, ask)
        candidates = ranker.candidates(request)

        # An ask with many items counts for more than one with a single item, but not in proportion.
        gains = np.zeros(len(candidates.items) + 1, np.float32)
        places = candidates.items.searchsorted(wanted.items)
        found = np.append(candidates.items, -1)[places] == wanted.items
        gains[places[found]] = KIND_WEIGHTS[wanted.kinds[found]] / len(wanted.items) ** 0.5

        is_seen = ask.exists[wanted.items] & ~request.unseen[wanted.items]
        new_wanted = set() if ask.among_new_items else set(wanted.items[~is_seen].tolist())
        popular = by_popularity[: len(ask.history.items) + LIST_LENGTH]
        popular = popular[popular < len(request.unseen)]
        others = [popular[request.unseen[popular]][:LIST_LENGTH]]
        if live and wanted.times.min() > live.newest_time:
            others.append(list_for(live.recommender, ask, ListQuery(LIST_LENGTH)))
        is_short = bool(is_short_visit(len(ask.history.items), wanted.kinds[:1])[0])
        records.append(_Record(ask.user, candidates, gains[:-1], new_wanted, others, is_short))
    return records


def _score(ranker: Ranker, records: Sequence[_Record]) -> ListScores | None:
    if not (records := [record for record in records if len(record.new_wanted)]):
        return None
    short = [record for record in records if record.is_short_visit]
    others = [record for record in records if not record.is_short_visit]
    if len(others) >= MIN_SCORED_USERS:
        records = others + short[:: len(short) // len(others) + 1]
    numbers = ranker.column_numbers
    trends = [numbers[f"trend_{half_life}"] for half_life in HALF_LIVES]
    # The lists of an ask are ours, one for each half-life, the most popular, and the live one.
    lists, hits = [], np.zeros((3 + len(trends), len(records), LIST_LENGTH))
    for row, record in enumerate(records):
        items, columns = record.candidates
        is_unseen = columns[numbers["had"]] == 0
        scores = np.vstack([ranker.blend.scores(columns), columns[trends]])[:, is_unseen]
        ranked = items[is_unseen][np.argsort(-scores, kind="stable")[:, :LIST_LENGTH]]
        wanted = record.new_wanted
        for kind, listed in enumerate([*ranked, *record.other_lists]):
            hits[kind, row, : len(listed)] = [item in wanted for item in listed.tolist()]
        lists.append(ranked[0])
    ideal = np.arange(LIST_LENGTH) < np.array([[len(record.new_wanted)] for record in records])
    ours, *trending, popular, live = (ndcg(kind, ideal) for kind in hits)
    live[[len(record.other_lists) < 2 for record in records]] = np.nan
    users = np.array([record.user for record in records], np.int32)
    shares = _signal_shares(ranker, records)
    best = int(np.mean(trending, axis=1).argmax())
    return ListScores(users, ours, popular, trending[best], live, lists, shares, HALF_LIVES[best])


def _signal_shares(ranker: Ranker, records: Sequence[_Record]) -> dict[str, float]:
    """By how far the scores of new items move when a signal says the same of all of them."""
    moves = np.zeros(len(ranker.signals))
    for record in records[:: len(records) // 100 + 1]:
        columns = record.candidates.columns
        columns = np.ascontiguousarray(columns[:, columns[ranker.column_numbers["had"]] == 0])
        if not columns.size:
            continue
        scores = ranker.blend.scores(columns)
        for number, rows in enumerate(ranker.signal_rows):
            flat = columns.copy()
            flat[rows] = columns[rows].mean(axis=1, keepdims=True)
            moves[number] += np.std(scores - ranker.blend.scores(flat))
    shares = np.round(moves / (moves.sum() or 1), 3).tolist()
    return {
        signal.NAME: share for signal, share in zip(ranker.signals, shares, strict=True) if share
    }
