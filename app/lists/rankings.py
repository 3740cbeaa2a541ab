"""The four orders of a list: for a user or like an item, by relevance or by predicted rating."""

import time
from collections.abc import Callable
from functools import partial
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from app.data.aliases import Floats, Ints, Mask
from app.data.feedback import History, Kind
from app.lists.catalogue import Catalogue
from app.lists.ranker import Candidates, Ranker
from app.lists.signals.base import Request
from app.lists.signals.content import Content
from app.lists.signals.factors import Factors
from app.lists.signals.links import Near, Next
from app.lists.taste import ALL, MAX_ITEMS, RECENT, UNLIKED
from app.ratings.scorer import RatingScorer, UserFactors

Source = Literal["personal", "similar", "tags", "trending", "repeat", "popular"]

MAX_REASONS = 3
# The constants below, and the weights in `_similarity`, are guesses.
WELL_KNOWN_SUPPORT = 20  # until this many users have had an item, its words stand in for feedback
_VISIT_WEIGHTS = {"near_last": 3, "factors_last": 2, "content_last": 6}
_DISLIKE_WEIGHTS = {"near_unliked": -2, "factors_unliked": -2, "content_unliked": -2}
_FEW_LIKES = 2
_UNPROVEN_WEIGHT = 8.0
_CROWD_WEIGHT, _MIN_CROWD = 2.5, 2.5  # the second is the column's value for about six users
# A column, a link or a likeness of words says something from these values up.
_CLEAR_LINK, _STRONG_LINK, _CLEAR_LIKENESS, _REASON_LINK = 0.3, 0.7, 0.12, 0.1
_TRENDING_FACTOR, _TRENDING_ERRORS = 2.0, 4.0


class Ranking(NamedTuple):
    """`top(n)` gives the best eligible items and their scores. The others take a page of those.

    `reasons` gives, for each item, the keys of the items that led to it.
    """

    top: Callable[[int], tuple[Ints, Floats]]
    sources: Callable[[Ints], list[Source]]
    reasons: Callable[[Ints], list[list[int]]]


def by_relevance(ranker: Ranker, request: Request, everything: bool, has_visit: bool) -> Ranking:
    """What the user is most likely to choose and like."""
    candidates = ranker.candidates(request, everything=everything)
    scores = ranker.blend.scores(candidates.columns)
    if not ranker.is_baseline:
        scores += _fixed_pushes(ranker, request, candidates.columns, has_visit)
    return Ranking(
        partial(_top, ranker, request, candidates.items, scores),
        partial(_relevance_sources, ranker, request, candidates),
        partial(_relevance_reasons, ranker, request),
    )


def similar_by_relevance(ranker: Ranker, request: Request, item: int) -> Ranking:
    """`request` is of someone who has only this item."""
    ranker = ranker.for_similar_items
    candidates = ranker.candidates(request)
    by_feedback, by_words = _similarity(ranker, candidates, item)
    scores = by_feedback + by_words + 0.02 * ranker.vectors.base[candidates.items]

    def sources(items: Ints) -> list[Source]:
        feedback, words = _values_of(items, candidates.items, np.array([by_feedback, by_words]))
        return [
            "popular" if max(pair) <= 0 else "similar" if pair[0] > pair[1] / 3 else "tags"
            for pair in zip(feedback.tolist(), words.tolist(), strict=True)
        ]

    top = partial(_top, ranker, request, candidates.items, scores)
    return Ranking(top, sources, lambda items: [[item]] * len(items))


def by_rating(
    scorer: RatingScorer, history: History, user: UserFactors, catalogue: Catalogue, eligible: Mask
) -> Ranking:
    """The highest predicted rating."""
    vectors, scale = scorer.vectors, scorer.scale

    def top(n: int) -> tuple[Ints, Floats]:
        items, scores = vectors.top(*scorer.list_terms(user, int(time.time())), eligible, n)
        return items, scale.mean + scale.std * scores

    def sources(items: Ints) -> list[Source]:
        rated: Source = "personal" if user.count and scorer.has_factors else "popular"
        return [
            rated if support else "tags" if vectors.knows_any(catalogue.tags[item]) else "popular"
            for item, support in zip(items.tolist(), vectors.support[items].tolist(), strict=True)
        ]

    return Ranking(top, sources, partial(_rating_reasons, scorer, history, catalogue))


def similar_by_rating(scorer: RatingScorer, item: int, eligible: Mask) -> Ranking:
    """By how much loving the item, instead of hating it, raises each predicted rating."""
    vectors, scale = scorer.vectors, scorer.scale
    loved, hated = (
        scorer.fold_in(History.of([item], [Kind.RATING], [rating], [0])).vector
        for rating in (scale.highest, scale.lowest)
    )
    query = scale.std * (loved - hated)

    def sources(items: Ints) -> list[Source]:
        pairs = zip(vectors.factors[items] @ query > 0, vectors.support[items], strict=True)
        return [
            "popular" if not raised else "similar" if count else "tags" for raised, count in pairs
        ]

    top = partial(vectors.top, np.zeros_like(vectors.base), query, eligible)
    return Ranking(top, sources, lambda items: [[item]] * len(items))


def _fixed_pushes(ranker: Ranker, request: Request, columns: Floats, has_visit: bool) -> Floats:
    """For the cases that a backtest holds too seldom, or never, for the blend to learn them."""
    numbers, taste = ranker.column_numbers, request.taste

    # A crowd beyond any that the backtest saw.
    row = numbers["trend_256"]
    usual_peak = max(ranker.blend.highs[row], _MIN_CROWD) if len(ranker.blend.outputs) else np.inf
    pushes: Floats = _CROWD_WEIGHT * np.maximum(columns[row] - np.float32(usual_peak), 0)
    if not len(taste.items):
        return pushes

    # An item without any feedback, whose words match the history.
    if request.catalogue.words.vocabulary:
        is_unproven = columns[numbers["popularity"]] + columns[numbers["trend_16384"]] == 0
        pushes += _UNPROVEN_WEIGHT * (is_unproven * columns[numbers["content_all"]] ** 2)

    # A visit that came with the request.
    for name, weight in _VISIT_WEIGHTS.items() if has_visit else ():
        pushes += weight * columns[numbers[name]]

    # Dislikes, where few likes stand beside them.
    likes = np.count_nonzero(taste.likings > 0)
    if likes <= _FEW_LIKES and taste.likings.min() <= 0:
        for name, weight in _DISLIKE_WEIGHTS.items():
            pushes += weight * columns[numbers[name]]
    return pushes


def _top(
    ranker: Ranker, request: Request, items: Ints, scores: Floats, n: int
) -> tuple[Ints, Floats]:
    """The candidates, and after them all other eligible items, by factors and popularity.

    The candidates do not depend on `n`, so pages never overlap.
    """
    scores = scores.round(4)  # so that equal items tie, wherever the vector unit rounded them
    order = np.argsort(-scores, kind="stable")[:n]
    if n <= len(items):
        return items[order], scores[order]
    others = request.eligible.copy()
    others[items] = False
    more, more_scores = ranker.signal(Factors).top(request.taste, others, n - len(items))
    more_scores += (scores.min() if len(scores) else 0) - more_scores[:1].sum() - np.float32(0.001)
    return np.append(items[order], more), np.append(scores[order], more_scores)


def _similarity(ranker: Ranker, candidates: Candidates, item: int) -> tuple[Floats, Floats]:
    """The parts from feedback and from words. Words decide where an item is little known.

    Users also share items that merely came out together, so feedback counts more where words agree.
    """
    near, ridge, factors, words = (
        candidates.columns[ranker.column_numbers[name]]
        for name in ("near_all", "ridge_all", "factors_all", "content_all")
    )
    support = ranker.vectors.support[candidates.items]
    own_known = min(int(ranker.vectors.support[item]) / WELL_KNOWN_SUPPORT, 1) ** 0.5
    known = np.minimum(np.sqrt(support / WELL_KNOWN_SUPPORT, dtype=np.float32), own_known)
    # Links also lead to bestsellers, whose factors point elsewhere.
    links = (near**2 + ridge * np.abs(ridge)) * np.maximum(factors, 0.1)
    by_feedback = known * (links + 0.5 * factors) * (0.4 + words)
    # A candidate that is new, or that few users chose, needs more than one shared word.
    word_weights = np.where(support == 0, 3 * words, 2 * (1 - own_known) + known)
    by_words = word_weights * words + (1 - known) * 0.1 * factors
    return by_feedback, by_words.astype(np.float32)


def _values_of(items: Ints, candidates: Ints, columns: Floats) -> Floats:
    """Zeros for the items that were no candidates."""
    if not len(candidates):
        return np.zeros((len(columns), len(items)), np.float32)
    places = candidates.searchsorted(items)
    is_candidate = candidates.take(places, mode="clip") == items
    values: Floats = columns.take(places, axis=1, mode="clip") * is_candidate
    return values


def _relevance_sources(
    ranker: Ranker, request: Request, candidates: Candidates, items: Ints
) -> list[Source]:
    if ranker.is_baseline:
        return ["popular"] * len(items)
    columns = _values_of(items, *candidates)
    links, words = (
        columns.take(rows, axis=0).max(axis=0).tolist() for rows in ranker.evidence_rows
    )
    supports = ranker.vectors.support.take(items).tolist()
    counts = request.trend.counts(items).T.tolist()
    rates = [total / ranker.row_count for total in request.trend.totals()]

    def source(
        is_unseen: bool, link: float, likeness: float, users: int, lately: list[float]
    ) -> Source:
        if not is_unseen:
            return "repeat"
        if link < _STRONG_LINK and any(map(_is_trending, lately, [rate * users for rate in rates])):
            return "trending"
        if link >= _CLEAR_LINK:
            return "personal" if users else "tags"
        return "tags" if likeness >= _CLEAR_LIKENESS else "popular"

    return [*map(source, request.unseen.take(items).tolist(), links, words, supports, counts)]


def _is_trending(count: float, expected: float) -> bool:
    """`expected` is the count that the item's share of all feedback would give."""
    return count > _TRENDING_FACTOR * expected + _TRENDING_ERRORS * sqrt(expected + 1)


def _relevance_reasons(ranker: Ranker, request: Request, listed: Ints) -> list[list[int]]:
    """The user's liked items that have a link to the entry, or clearly share its words."""
    taste, catalogue = request.taste, request.catalogue
    is_liked = (taste.likings > 0) & (taste.weights[:, UNLIKED] == 0)
    own, weights = taste.items[is_liked], taste.weights[is_liked]
    links = np.maximum(
        *(ranker.signal(kind).strengths(own, listed, len(catalogue)) for kind in (Near, Next))
    )
    content = ranker.signal(Content)
    words = np.array([content.likeness(item, own, catalogue) for item in listed.tolist()], ndmin=2)
    words = words.reshape(links.shape)
    strengths = links * (links >= _REASON_LINK) + words * (words >= 2 * _CLEAR_LIKENESS)
    shares = strengths * np.sqrt(weights[:, RECENT] + weights[:, ALL] + np.float32(1e-12))
    return _top_reasons(shares, own, listed, catalogue)


def _rating_reasons(
    scorer: RatingScorer, history: History, catalogue: Catalogue, listed: Ints
) -> list[list[int]]:
    """Fold-in is linear: rating `i` adds `residual[i] z[i]ᵀ A⁻¹ z[j]` to the score of item `j`.

    Of a very long history, an even sample stands for the whole.
    """
    step = len(history.items) // (2 * MAX_ITEMS) + 1
    rated, vectors = history.select(slice(None, None, step)).ratings(), scorer.vectors
    factors = vectors.factors[rated.items]
    expected = vectors.base[rated.items] + factors @ scorer.prior_mean
    residuals = scorer.standardised(rated.values) - expected
    precision = scorer.prior_precision + step * (factors.T @ factors)
    shares = np.linalg.solve(precision, vectors.factors[listed].T).T @ (factors.T * residuals)
    return _top_reasons(shares * (residuals > 0), rated.items, listed, catalogue)


def _top_reasons(shares: Floats, own: Ints, listed: Ints, catalogue: Catalogue) -> list[list[int]]:
    """`shares[j, i]` is what the user's item `own[i]` says for `listed[j]`.

    A deleted item is no reason, and no item is its own.
    """
    shares = shares * (~catalogue.deleted()[own] & (own != listed[:, None]))
    largest = np.argsort(-shares)[:, :MAX_REASONS]
    counts = np.count_nonzero(shares > 0, axis=1).tolist()
    return [keys[:count] for keys, count in zip(own[largest].tolist(), counts, strict=True)]
