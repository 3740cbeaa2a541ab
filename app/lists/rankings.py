"""The four orders of a list: for a user or like an item, by relevance or by predicted rating."""

import time
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.aliases import Floats, Ints, Mask
from app.data.feedback import History, Kind
from app.kernels.jit import kernel
from app.kernels.solve import dot
from app.kernels.top import NO_BOOSTS, Boosts
from app.lists.catalogue import Catalogue
from app.lists.signals.relevance import Ranker, Taste
from app.lists.signals.weights import MAX_SIGNALS
from app.ratings.scorer import RatingScorer, UserFactors
from app.ratings.vectors import ItemVectors

Source = Literal["personal", "similar", "tags", "popular"]

MAX_REASONS = 3
# These three are guesses.
WELL_KNOWN_SUPPORT = 20  # until this many users have had an item, tags stand in for its feedback
LIKENESS_OVER_POPULARITY = 50.0  # so that popularity only breaks near ties between similar items
_MIN_LIKENESS = np.float32(0.25)


class Ranking(NamedTuple):
    """Item `j` scores `offsets[j] + vectors.factors[j] · query`, plus its boost if it has one.

    `adjust` turns those scores into the unit that is shown. `sources` takes a page's items and
    unadjusted scores. `reasons` gives, for each item, the keys of the items that led to it.
    """

    vectors: ItemVectors
    offsets: Floats
    query: Floats
    boosts: Boosts
    adjust: Callable[[Floats], Floats]
    sources: Callable[[Ints, Floats], list[Source]]
    reasons: Callable[[Ints], list[list[int]]]


def by_relevance(ranker: Ranker, taste: Taste) -> Ranking:
    """What the user is most likely to choose and like."""
    vectors = ranker.vectors

    def sources(items: Ints, scores: Floats) -> list[Source]:
        return _sources("personal", scores > vectors.base[items], vectors.support[items])

    def reasons(items: Ints) -> list[list[int]]:
        return _top_reasons(ranker.contributions(taste, items), taste.weights, taste.items, items)

    return Ranking(vectors, vectors.base, taste.query, taste.boosts, _as_is, sources, reasons)


def by_rating(
    scorer: RatingScorer, history: History, user: UserFactors, catalogue: Catalogue
) -> Ranking:
    """The highest predicted rating."""
    vectors, scale = scorer.vectors, scorer.scale
    offsets, query = scorer.list_terms(user, int(time.time()))

    def adjust(scores: Floats) -> Floats:
        return scale.mean + scale.std * scores

    def sources(items: Ints, scores: Floats) -> list[Source]:
        rated: Source = "personal" if user.count and scorer.has_factors else "popular"
        return [
            rated if support else "tags" if vectors.knows_any(catalogue.tags[item]) else "popular"
            for item, support in zip(items.tolist(), vectors.support[items].tolist(), strict=True)
        ]

    reasons = partial(_rating_reasons, scorer, history)
    return Ranking(vectors, offsets, query, NO_BOOSTS, adjust, sources, reasons)


def similar_by_relevance(ranker: Ranker, catalogue: Catalogue, item: int) -> Ranking:
    """The list of someone who has only this item. The rarer it is, the more its tags decide."""
    vectors, tags = ranker.vectors, catalogue.tags[item]
    unit = LIKENESS_OVER_POPULARITY * ranker.top_base
    feedback_share = min((int(vectors.support[item]) + 1) / WELL_KNOWN_SUPPORT, 1) if tags else 1
    shared_tags = np.zeros(len(catalogue) if tags else 0, np.uint8)
    for tag in tags:
        shared_tags += catalogue.tag_mask(tag).view(np.uint8)
    offsets = vectors.base
    if feedback_share < 1:
        per_tag = np.float32(unit * (1 - feedback_share) / len(tags))
        offsets = shared_tags * per_tag + vectors.base[: len(shared_tags)]

    weights, ages = np.ones(1, np.float32), np.zeros(1, np.float32)
    taste = ranker.taste_for(np.array([item], np.int32), weights, ages, unit * feedback_share)
    _damp_unlike(*taste.boosts, vectors.factors, vectors.support, item, shared_tags, len(tags))

    def sources(items: Ints, scores: Floats) -> list[Source]:
        base, support = vectors.base[items], vectors.support[items]
        if feedback_share < 1:  # tags take the credit where they gave most of the score
            with_tags = offsets[items]
            support *= (scores - with_tags > with_tags - base) & (vectors.support[item] > 0)
        return _sources("similar", scores > base, support)

    return Ranking(
        vectors, offsets, taste.query, taste.boosts, lambda s: s / unit, sources, _because_of(item)
    )


def similar_by_rating(scorer: RatingScorer, item: int) -> Ranking:
    """By how much loving the item, instead of hating it, raises each predicted rating."""
    vectors, scale = scorer.vectors, scorer.scale
    loved, hated = (
        scorer.fold_in(History.of([item], [Kind.RATING], [rating], [0])).vector
        for rating in (scale.highest, scale.lowest)
    )

    def sources(items: Ints, scores: Floats) -> list[Source]:
        return _sources("similar", scores > 0, vectors.support[items])

    offsets, query = np.zeros_like(vectors.base), scale.std * (loved - hated)
    return Ranking(vectors, offsets, query, NO_BOOSTS, _as_is, sources, _because_of(item))


def _as_is(scores: Floats) -> Floats:
    return scores


def _because_of(item: int) -> Callable[[Ints], list[list[int]]]:
    return lambda items: [[item]] * len(items)


def _sources(by_feedback: Source, raised: Mask, support: Ints) -> list[Source]:
    """An entry whose score nothing raised is there for its popularity."""
    return [
        "popular" if not is_raised else by_feedback if count else "tags"
        for is_raised, count in zip(raised.tolist(), support.tolist(), strict=True)
    ]


def _rating_reasons(scorer: RatingScorer, history: History, listed: Ints) -> list[list[int]]:
    """Fold-in is linear: rating `i` adds `residual[i] z[i]ᵀ A⁻¹ z[j]` to the score of item `j`.

    Of a very long history, an even sample stands for the whole.
    """
    step = len(history.items) // (2 * MAX_SIGNALS) + 1
    rated, vectors = history.select(slice(None, None, step)).ratings(), scorer.vectors
    factors = vectors.factors[rated.items]
    expected = vectors.base[rated.items] + factors @ scorer.prior_mean
    residuals = scorer.standardised(rated.values) - expected
    precision = scorer.prior_precision + step * (factors.T @ factors)
    shares = np.linalg.solve(precision, vectors.factors[listed].T).T @ (factors.T * residuals)
    return _top_reasons(shares, residuals, rated.items, listed)


def _top_reasons(shares: Floats, liking: Floats, own: Ints, listed: Ints) -> list[list[int]]:
    """`shares[j, i]` is what the user's item `own[i]` adds to the score of `listed[j]`.

    Only a liked item that raised the score is a reason, and no item is its own.
    """
    shares = shares * ((liking > 0) & (own != listed[:, None]))
    largest = np.argsort(-shares)[:, :MAX_REASONS]
    counts = np.count_nonzero(shares > 0, axis=1).tolist()
    return [keys[:count] for keys, count in zip(own[largest].tolist(), counts, strict=True)]


@kernel
def _damp_unlike(
    rows: Ints,
    amounts: Floats,
    factors: Floats,
    support: Ints,
    item: int,
    shared: NDArray[np.uint8],
    tag_count: int,
) -> None:
    """Links also lead to bestsellers and to whatever came next, which does not make those alike."""
    one, own = np.float32(1), dot(factors, item, factors, item)
    for n, row in enumerate(rows):
        lengths = np.sqrt(own * dot(factors, row, factors, row)) + np.float32(1e-20)
        cosine = max(dot(factors, item, factors, row) / lengths, _MIN_LIKENESS)
        rarity = min(np.float32(support[item]) / np.float32(support[row]), one)
        overlap = np.float32(shared[row]) / np.float32(tag_count) if row < len(shared) else one
        amounts[n] *= cosine * np.sqrt(rarity * max(overlap, _MIN_LIKENESS * _MIN_LIKENESS))
