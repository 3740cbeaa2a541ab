"""The orders of a list for given items: similar to them, or bought together with them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from app.data.aliases import Floats, Ints, Mask
from app.data.feedback import History, Kind
from app.lists.baskets import partners
from app.lists.catalogue import Catalogue
from app.lists.log import Matrix
from app.lists.ranker import Candidates, Ranker
from app.lists.rankings import (
    MAX_GOOD_ITEMS,
    MAX_REASONS,
    Ranking,
    Scores,
    Source,
    candidates_first,
    strongest_reasons,
)
from app.lists.signals.base import NO_ITEMS, Request
from app.lists.signals.content import Content
from app.lists.signals.factors import Factors
from app.lists.signals.links import link_strengths
from app.ratings.scorer import RatingScorer

# The constants and weights of this file are guesses.
WELL_KNOWN_SUPPORT = 20  # until this many users have had an item, its words stand in for feedback
_TIE_BREAK = 0.02  # the weight of popularity
_LOOK_ALIKE_COST, _BESTSELLER_COST = 3.0, 0.5
_BEST_PARTNERS = 3
# Whole genres have factors that nearly agree, so only a very high cosine speaks of a duplicate.
_FEEDBACK_EXPONENT, _FEEDBACK_LIKENESS = 4, 0.6


def similar_by_relevance(ranker: Ranker, request: Request, cart: Ints = NO_ITEMS) -> Ranking:
    """`request` is of someone who has only the given items.

    For a cart, those are its partners. Bestsellers that go with anything then sink, and so do the
    cart's look-alikes, unless the partners look as alike: the parts of a set do.
    """
    ranker, given = ranker.for_similar_items, request.taste.items
    candidates = ranker.candidates(request)
    by_feedback, by_words = _similarity(ranker, candidates, given)
    popularity_weight = -_BESTSELLER_COST if len(cart) else _TIE_BREAK
    scores = by_feedback + by_words + popularity_weight * ranker.vectors.base[candidates.items]
    for item in cart.tolist():
        words, of_partners = (
            ranker.signal(Content).likeness(item, others, request.catalogue)
            for others in (candidates.items, given)
        )
        scores -= _LOOK_ALIKE_COST * np.maximum(words - of_partners.min(), 0)

    def sources(items: Ints) -> list[Source]:
        feedback, words = _values_of(items, candidates.items, np.array([by_feedback, by_words]))
        return [
            "popular" if max(pair) <= 0 else "similar" if pair[0] > pair[1] / 3 else "tags"
            for pair in zip(feedback.tolist(), words.tolist(), strict=True)
        ]

    by_factors = partial(ranker.signal(Factors).top, request.taste)
    top = partial(candidates_first, candidates.items, scores, request.eligible, by_factors)
    return Ranking(top, sources, lambda items: [given[:MAX_REASONS].tolist()] * len(items))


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


def by_baskets(
    links: Matrix, cart: Ints, similar_to: Callable[[Ints, Mask], Ranking], eligible: Mask
) -> Ranking:
    """The cart's partners. Where they run out, items like the best of them follow: more sauces."""
    items, scores = partners(links, cart, eligible)
    best = items[np.argsort(-scores)[:_BEST_PARTNERS]]
    sources_of_others: dict[int, Source] = {}

    def rest(others: Mask, n: int) -> tuple[Ints, Scores]:
        ranking = similar_to(best, others)
        more, more_scores = ranking.top(n)
        sources_of_others.update(zip(more.tolist(), ranking.sources(more), strict=True))
        return more, more_scores

    def sources(listed: Ints) -> list[Source]:
        return [sources_of_others.get(item, "together") for item in listed.tolist()]

    def reasons(listed: Ints) -> list[list[int]]:
        shares = link_strengths(links, cart, listed, len(eligible))
        return strongest_reasons(shares, cart)

    top = partial(candidates_first, items, scores, eligible, rest)
    return Ranking(top, sources, reasons, min(len(items), MAX_GOOD_ITEMS))


def likeness(ranker: Ranker, catalogue: Catalogue, item: int, others: Ints) -> Floats:
    """From 0 to 1: how nearly each of the others duplicates the item, by its words or its users."""
    factors = ranker.vectors.factors
    by_feedback = np.maximum(factors.take(others, axis=0) @ factors[item], 0) ** _FEEDBACK_EXPONENT
    by_words = ranker.signal(Content).likeness(item, others, catalogue)
    higher: Floats = np.maximum(_FEEDBACK_LIKENESS * by_feedback, by_words)
    return higher


def _similarity(ranker: Ranker, candidates: Candidates, given: Ints) -> tuple[Floats, Floats]:
    """The parts from feedback and from words. Words decide where an item is little known.

    Users also share items that merely came out together, so feedback counts more where words agree.
    """
    near, ridge, factors, words = (
        candidates.columns[ranker.column_numbers[name]]
        for name in ("near_all", "ridge_all", "factors_all", "content_all")
    )
    support = ranker.vectors.support[candidates.items]
    own_known = min(int(ranker.vectors.support[given].max()) / WELL_KNOWN_SUPPORT, 1) ** 0.5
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
