"""Items like a given one, as a `page` of items, scores and sources."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.arrays import Floats, Ints, Mask
from app.data.feedback import History, Kind
from app.scoring.catalogue import Catalogue
from app.scoring.jit import kernel
from app.scoring.ratings import RatingScorer
from app.scoring.reasons import Source, sources_of
from app.scoring.relevance import Ranker, Taste
from app.scoring.solve import dot

WELL_KNOWN = 20  # until this many users have had an item, tags stand in for its feedback
LIKENESS_OVER_POPULARITY = 50.0

_LEAST_LIKENESS = np.float32(0.25)
_LIKED, _NEWEST = np.ones(1, np.float32), np.zeros(1, np.float32)


class Likeness(NamedTuple):
    """An item as a query. `offsets` credit the items that share its tags, if it is rare."""

    taste: Taste
    offsets: Floats | None


def likeness_of(ranker: Ranker, catalogue: Catalogue, item: int) -> Likeness:
    """By the item's links and factors. The rarer it is, the more its tags decide instead."""
    vectors, tags = ranker.vectors, catalogue.tags[item]
    unit, offsets = LIKENESS_OVER_POPULARITY * ranker.top_base, None
    trust = min((int(vectors.support[item]) + 1) / WELL_KNOWN, 1) if tags else 1
    shared = np.zeros(len(catalogue) if tags else 0, np.uint8)
    for tag in tags:
        shared += catalogue.tag_mask(tag).view(np.uint8)
    if trust < 1:
        offsets = shared * np.float32(unit * (1 - trust) / len(tags)) + vectors.base[: len(shared)]
    taste = ranker.taste_for(np.array((item,), np.int32), _LIKED, _NEWEST, unit * trust)
    _damp_unlike(*taste.boosts, vectors.factors, vectors.support, item, shared, len(tags))
    return Likeness(taste, offsets)


def chosen_alike(
    ranker: Ranker, likeness: Likeness, eligible: Mask, page: slice
) -> tuple[Ints, Floats, list[Source]]:
    vectors, (taste, offsets) = ranker.vectors, likeness
    starts = vectors.base if offsets is None else offsets
    items, scores = vectors.top(starts, taste.query, eligible, page.stop, taste.boosts)
    items, scores = items[page], scores[page]
    base, by_feedback = vectors.base[items], vectors.support[items]
    if offsets is not None:  # tags take the credit where they gave most of the score
        tagged = offsets[items]
        by_feedback *= (scores - tagged > tagged - base) & (vectors.support[taste.items[0]] > 0)
    unit = LIKENESS_OVER_POPULARITY * ranker.top_base
    return items, scores / unit, sources_of("similar", scores > base, by_feedback)


def rated_alike(
    scorer: RatingScorer, item: int, eligible: Mask, page: slice
) -> tuple[Ints, Floats, list[Source]]:
    """By how much loving the item, instead of hating it, raises each predicted rating."""
    vectors, (_, spread, lowest, highest) = scorer.vectors, scorer.scale
    loved, hated = (
        scorer.fold_in(History.of([item], [Kind.RATING], [rating], [0])).vector
        for rating in (highest, lowest)
    )
    offsets = np.zeros(len(eligible), np.float32)
    items, scores = vectors.top(offsets, spread * (loved - hated), eligible, page.stop)
    items, scores = items[page], scores[page]
    return items, scores, sources_of("similar", scores > 0, vectors.support[items])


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
        cosine = max(dot(factors, item, factors, row) / lengths, _LEAST_LIKENESS)
        rarity = min(np.float32(support[item]) / np.float32(support[row]), one)
        overlap = np.float32(shared[row]) / np.float32(tag_count) if row < len(shared) else one
        amounts[n] *= cosine * np.sqrt(rarity * max(overlap, _LEAST_LIKENESS * _LEAST_LIKENESS))
