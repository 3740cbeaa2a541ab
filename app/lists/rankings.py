"""The orders of a list for a user: by relevance, predicted rating, trend or age."""

import time
from collections.abc import Callable
from functools import partial
from math import sqrt
from typing import Literal, NamedTuple, cast

import numpy as np

from app.data.aliases import Doubles, Floats, Ints, Longs, Mask
from app.data.feedback import History
from app.kernels.jit import kernel
from app.lists.catalogue import Catalogue
from app.lists.ranker import Candidates, Ranker
from app.lists.signals.base import Request
from app.lists.signals.content import Content
from app.lists.signals.factors import Factors
from app.lists.signals.links import Near, Next, link_strengths
from app.lists.signals.trend import Trend, Trending
from app.lists.taste import ALL, MAX_ITEMS, RECENT, UNLIKED
from app.ratings.scorer import RatingScorer, UserFactors

Source = Literal[
    "personal", "similar", "tags", "trending", "repeat", "popular", "new", "together", "promoted"
]
Scores = Floats | Doubles

_SOURCES: tuple[Source, ...] = "repeat", "trending", "personal", "tags", "popular"
_REPEAT, _TRENDING, _PERSONAL, _TAGS, _POPULAR = range(len(_SOURCES))

MAX_REASONS = 3
# The constants below are guesses.
MAX_GOOD_ITEMS = 100
_VISIT_WEIGHTS = {"near_last": 3, "factors_last": 2, "content_last": 6}
_DISLIKE_WEIGHTS = {"near_unliked": -2, "factors_unliked": -2, "content_unliked": -2}
_FEW_LIKES = 2
_UNPROVEN_WEIGHT = 8.0
_CROWD_WEIGHT, _MIN_CROWD = 2.5, 2.5  # the second is the column's value for about six users
# A column, a link or a likeness of words says something from these values up.
_CLEAR_LINK, _STRONG_LINK, _CLEAR_LIKENESS, _REASON_LINK = 0.3, 0.7, 0.12, 0.1
_TRENDING_FACTOR, _TRENDING_ERRORS = 2.0, 4.0
_FADED_COUNT = 0.001  # below this count in the trend, popularity decides


class Ranking(NamedTuple):
    """`top(n)` gives the best eligible items and their scores. The others take a page of those.

    `reasons` gives, for each item, the keys of the items that led to it. Rotating and
    diversifying reorder only the first `good_count` items.
    """

    top: Callable[[int], tuple[Ints, Scores]]
    sources: Callable[[Ints], list[Source]]
    reasons: Callable[[Ints], list[list[int]]]
    good_count: int = MAX_GOOD_ITEMS


def by_relevance(ranker: Ranker, request: Request, everything: bool, has_visit: bool) -> Ranking:
    """What the user is most likely to choose and like."""
    candidates = ranker.candidates(request, everything=everything)
    scores = ranker.blend.scores(candidates.columns)
    if not ranker.is_baseline:
        scores += _fixed_pushes(ranker, request, candidates.columns, has_visit)
    by_factors = partial(ranker.signal(Factors).top, request.taste)
    return Ranking(
        partial(candidates_first, candidates.items, scores, request.eligible, by_factors),
        partial(_relevance_sources, ranker, request, candidates),
        partial(_relevance_reasons, ranker, request),
    )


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


def by_trend(ranker: Ranker, trend: Trend, eligible: Mask) -> Ranking:
    """The most feedback of late, and where that runs out, the most popular."""
    vectors, size = ranker.vectors, len(eligible)
    counts = trend.all_counts(ranker.signal(Trending).half_life, size)
    scores = counts + _FADED_COUNT * vectors.base[:size]
    no_taste = np.zeros(vectors.factors.shape[1], np.float32)

    def sources(items: Ints) -> list[Source]:
        return ["trending" if count > _FADED_COUNT else "popular" for count in counts[items]]

    return Ranking(partial(vectors.top, scores, no_taste, eligible), sources, _no_reasons)


def by_age(catalogue: Catalogue, eligible: Mask) -> Ranking:
    """The latest to be published, and of those the last to be written. A score is a Unix time."""
    keys = np.flatnonzero(eligible)[::-1]
    seconds = catalogue.publication_times()[keys] / 1000

    def top(n: int) -> tuple[Ints, Scores]:
        oldest = np.partition(seconds, -n)[-n] if 0 < n < len(keys) else 0
        places = np.flatnonzero(seconds >= oldest)
        places = places[np.argsort(-seconds[places], kind="stable")[:n]]
        return keys[places].astype(np.int32), seconds[places]

    return Ranking(top, lambda items: ["new"] * len(items), _no_reasons)


def _no_reasons(items: Ints) -> list[list[int]]:
    return [[]] * len(items)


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


def candidates_first(
    items: Ints,
    scores: Floats,
    eligible: Mask,
    rest: Callable[[Mask, int], tuple[Ints, Scores]],
    n: int,
) -> tuple[Ints, Scores]:
    """The best `n` of the candidates, and after them of the other eligible items, by `rest`.

    The candidates do not depend on `n`, so pages never overlap.
    """
    scores = scores.round(4)  # so that equal items tie, wherever the vector unit rounded them
    order = np.argsort(-scores, kind="stable")[:n]
    if n <= len(items):
        return items[order], scores[order]
    others = eligible.copy()
    others[items] = False
    more, more_scores = rest(others, n - len(items))
    more_scores += (scores.min() if len(scores) else 0) - more_scores[:1].sum() - np.float32(0.001)
    all_scores = cast(Scores, np.append(scores[order], more_scores))
    return np.append(items[order], more), all_scores


def _relevance_sources(
    ranker: Ranker, request: Request, candidates: Candidates, items: Ints
) -> list[Source]:
    if ranker.is_baseline:
        return ["popular"] * len(items)
    numbers = _source_numbers(
        items,
        *candidates,
        *ranker.evidence_rows,
        request.unseen,
        ranker.vectors.support,
        request.trend.counts(items),
        request.trend.totals() / ranker.row_count,
    )
    return [_SOURCES[number] for number in numbers.tolist()]


@kernel
def _source_numbers(
    items: Ints,
    candidates: Ints,
    columns: Floats,
    link_rows: Longs,
    word_rows: Longs,
    unseen: Mask,
    support: Ints,
    lately: Floats,
    rates: Doubles,
) -> Ints:
    """`lately` is half-lives by items. `rates` is what each user of an item would add by chance."""
    numbers = np.empty(len(items), np.int32)
    for n, item in enumerate(items):
        link = likeness = 0.0
        for place, candidate in enumerate(candidates):
            if candidate == item:
                for row in link_rows:
                    link = max(link, columns[row, place])
                for row in word_rows:
                    likeness = max(likeness, columns[row, place])
        is_trending = False
        for row, rate in enumerate(rates):
            usual = rate * support[item]
            is_trending |= lately[row, n] > _TRENDING_FACTOR * usual + _TRENDING_ERRORS * sqrt(
                usual + 1
            )

        if not unseen[item]:
            numbers[n] = _REPEAT
        elif is_trending and link < _STRONG_LINK:
            numbers[n] = _TRENDING
        elif link >= _CLEAR_LINK:
            numbers[n] = _PERSONAL if support[item] else _TAGS
        else:
            numbers[n] = _TAGS if likeness >= _CLEAR_LIKENESS else _POPULAR
    return numbers


def _relevance_reasons(ranker: Ranker, request: Request, listed: Ints) -> list[list[int]]:
    """The user's liked items that have a link to the entry, or clearly share its words."""
    taste, catalogue = request.taste, request.catalogue
    is_liked = (taste.likings > 0) & (taste.weights[:, UNLIKED] == 0)
    own, weights = taste.items[is_liked], taste.weights[is_liked]
    matrices = ranker.signal(Near).matrix, ranker.signal(Next).matrix
    links = np.maximum(*(link_strengths(one, own, listed, len(catalogue)) for one in matrices))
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
    return strongest_reasons(shares * (~catalogue.deleted()[own] & (own != listed[:, None])), own)


def strongest_reasons(shares: Floats, own: Ints) -> list[list[int]]:
    largest = np.argsort(-shares)[:, :MAX_REASONS]
    counts = np.count_nonzero(shares > 0, axis=1).tolist()
    return [keys[:count] for keys, count in zip(own[largest].tolist(), counts, strict=True)]
