"""Predictions and lists from a snapshot and a history: for users, visitors and evaluation."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Mask, Seconds
from app.data.feedback import NO_HISTORY, History
from app.scoring.catalogue import Catalogue, Filters
from app.scoring.jit import kernel
from app.scoring.ratings import UNKNOWN_ITEM, Estimates, Rater, RatingScorer
from app.scoring.reasons import rating_reasons, relevance_reasons
from app.scoring.relevance import Taste
from app.scoring.snapshot import Snapshot

Basis = Literal["personal", "item", "user", "global"]
RankBy = Literal["relevance", "rating"]
Source = Literal["personal", "similar", "tags", "popular"]

LONG_HISTORY = 200  # a shorter one is summed for lists only when a list is asked for
WELL_KNOWN = 20  # until this many users have had an item, its tags help to find similar ones
SIMILAR_OVER_POPULAR = 50.0

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


class ListQuery(NamedTuple):
    n: int = 10
    offset: int = 0
    filters: Filters = Filters()
    rank_by: RankBy = "relevance"
    explain: bool = False


class Listing(NamedTuple):
    """Columns of a list, best first. `because` holds item keys."""

    items: Ints
    scores: Floats
    predicted_ratings: Floats | None
    sources: list[Source]
    because: list[list[int]] | None


@dataclass(slots=True)
class Profile:
    """A history folded in. It holds while `stamp` is the recommender's."""

    history: History
    rater: Rater | None
    stamp: object
    taste: Taste | None = None


class Recommender:
    """Takes the snapshot's arrays over: rows of items without feedback follow the catalogue."""

    def __init__(self, snapshot: Snapshot, catalogue: Catalogue) -> None:
        self.ratings = snapshot.ratings
        self.ranker = snapshot.ranker
        self.catalogue = catalogue
        self.item_count = 0
        self.stamp = object()
        self.follow(np.arange(len(catalogue), dtype=np.int32))
        self._nobody = self.profile(NO_HISTORY)

    def follow(self, changed: Ints) -> None:
        """Catches up with changed items of the catalogue, all new ones among them."""
        for vectors in (part.vectors for part in (self.ratings, self.ranker) if part):
            vectors.cover(self.catalogue.tags, changed)
            if not vectors.support[changed[changed < self.item_count]].all():
                self.stamp = object()
        self.item_count = len(self.catalogue)

    def profile(self, history: History) -> Profile:
        """Every item of the history must be below `item_count`."""
        rater = self.ratings.fold_in(history) if self.ratings else None
        taste = self.ranker.taste(history) if len(history.items) > LONG_HISTORY else None
        return Profile(history, rater, self.stamp, taste)

    def predict(
        self, profiles: Sequence[Profile], users: Ints, items: Ints, times: Seconds
    ) -> Estimates | None:
        """For each pair of `profiles[user]` and item, or `UNKNOWN_ITEM`. None without ratings."""
        if self.ratings is None:
            return None
        raters = [profile.rater for profile in profiles if profile.rater]
        return self.ratings.predict(raters, users, items, times)

    def basis(self, profile: Profile, item: int) -> Basis:
        """What a prediction has to go on."""
        if self.ratings is None or profile.rater is None:
            return "global"
        vectors = self.ratings.vectors
        if item != UNKNOWN_ITEM and (
            vectors.support[item] or vectors.knows(self.catalogue.tags[item])
        ):
            return "personal" if profile.rater.count else "item"
        return "user" if profile.rater.count else "global"

    def recommend(self, profile: Profile, query: ListQuery) -> Listing:
        eligible = self.catalogue.eligible(profile.history, query.filters)
        if query.rank_by == "rating" and self.ratings and profile.rater:
            return self._best_rated(self.ratings, profile, profile.rater, eligible, query)
        taste = profile.taste = profile.taste or self.ranker.taste(profile.history)
        vectors = self.ranker.vectors
        items, scores = _page(query, *self.ranker.top(taste, eligible, query.offset + query.n))
        sources = _sources("personal", scores > vectors.base[items], vectors.support[items])
        because = relevance_reasons(self.ranker, taste, items) if query.explain else None
        return self._listing(profile, items, scores, sources, because)

    def similar(self, item: int, query: ListQuery) -> Listing:
        """Items like this one, which may be `UNKNOWN_ITEM`."""
        if item == UNKNOWN_ITEM:
            return self.recommend(self._nobody, query)
        eligible = self.catalogue.eligible(NO_HISTORY, query.filters)
        eligible[item] = False
        scorer = self.ratings if query.rank_by == "rating" else None
        if scorer and _has_tastes(scorer) and scorer.vectors.support[item] >= WELL_KNOWN:
            items, scores, sources = _rated_alike(scorer, item, eligible, query)
        else:
            items, scores, sources = self._chosen_alike(item, eligible, query)
        because = [[item] for _ in sources] if query.explain else None
        return self._listing(self._nobody, items, scores, sources, because)

    def _best_rated(
        self, scorer: RatingScorer, profile: Profile, rater: Rater, eligible: Mask, query: ListQuery
    ) -> Listing:
        vectors, terms = scorer.vectors, scorer.list_terms(rater, int(time.time()))
        items, scores = _page(query, *vectors.top(*terms, eligible, query.offset + query.n))
        known: Source = "personal" if rater.count and _has_tastes(scorer) else "popular"
        sources: list[Source] = [
            known if support else "tags" if vectors.knows(self.catalogue.tags[item]) else "popular"
            for item, support in zip(items.tolist(), vectors.support[items].tolist(), strict=True)
        ]
        because = rating_reasons(scorer, profile.history, items) if query.explain else None
        scores = scorer.scale.mean + scorer.scale.spread * scores
        return self._listing(profile, items, scores, sources, because)

    def _chosen_alike(
        self, item: int, eligible: Mask, query: ListQuery
    ) -> tuple[Ints, Floats, list[Source]]:
        """The list for someone who has only this item. Shared tags count while it is rare."""
        ranker, vectors, tags = self.ranker, self.ranker.vectors, self.catalogue.tags[item]
        unit, offsets = SIMILAR_OVER_POPULAR * ranker.top_base, vectors.base
        trust = min((int(vectors.support[item]) + 1) / WELL_KNOWN, 1) if tags else 1
        if trust < 1:
            shared = np.zeros(len(eligible), np.uint8)
            for tag in tags:
                shared += self.catalogue.tag_mask(tag).view(np.uint8)
            offsets = shared * np.float32(unit * (1 - trust) / len(tags))
            offsets += vectors.base[: len(offsets)]
        taste = ranker.taste_for(np.array((item,), np.int32), _ONE, _ZERO, unit * trust)
        best = vectors.top(offsets, taste.query, eligible, query.offset + query.n, taste.boosts)
        items, scores = _page(query, *best)
        base, support = vectors.base[items], vectors.support[items]
        if trust < 1:  # tags take the credit where they gave most of the score
            by_feedback = scores - offsets[items] > offsets[items] - base
            support *= by_feedback & (vectors.support[item] > 0)
        return items, scores / unit, _sources("similar", scores > base, support)

    def _listing(
        self,
        profile: Profile,
        items: Ints,
        scores: Floats,
        sources: list[Source],
        because: list[list[int]] | None,
    ) -> Listing:
        if because is not None:
            pairs = zip(sources, because, strict=True)
            because = [[] if source == "popular" else reasons for source, reasons in pairs]
        ratings = None
        if self.ratings and profile.rater:
            users, now = np.zeros(len(items), np.int32), np.empty(len(items), np.uint32)
            now.fill(int(time.time()))
            ratings = self.ratings.scores([profile.rater], users, items, now)
            _to_scale(ratings, *self.ratings.scale)
        return Listing(items, scores, ratings, sources, because)


def _rated_alike(
    scorer: RatingScorer, item: int, eligible: Mask, query: ListQuery
) -> tuple[Ints, Floats, list[Source]]:
    """By how much loving this item, instead of hating it, raises each predicted rating."""
    vectors, (_, spread, lowest, highest) = scorer.vectors, scorer.scale
    loved, hated = (scorer.fold_in(History.of([item], [0], [at], [0])) for at in (highest, lowest))
    terms = np.zeros(len(eligible), np.float32), spread * (loved.vector - hated.vector)
    items, scores = _page(query, *vectors.top(*terms, eligible, query.offset + query.n))
    return items, scores, _sources("similar", np.ones(len(items), np.bool_), vectors.support[items])


def _has_tastes(scorer: RatingScorer) -> bool:
    """Whether users differ by more than a bias, which leaves the order of items alone."""
    return scorer.vectors.factors.shape[1] > 1


def _page(query: ListQuery, items: Ints, scores: Floats) -> tuple[Ints, Floats]:
    return (items[query.offset :], scores[query.offset :]) if query.offset else (items, scores)


def _sources(by_feedback: Source, raised: Mask, support: Ints) -> list[Source]:
    """An entry that nothing raised is there for its popularity."""
    return [
        "popular" if not is_raised else by_feedback if count else "tags"
        for is_raised, count in zip(raised.tolist(), support.tolist(), strict=True)
    ]


@kernel
def _to_scale(scores: Floats, mean: float, spread: float, lowest: float, highest: float) -> None:
    for n in range(len(scores)):
        scores[n] = min(max(mean + spread * scores[n], lowest), highest)
