"""Predictions and lists from a snapshot and a history: for users, visitors and evaluation."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from cachetools import FIFOCache

from app.data.arrays import Floats, Ints, Mask, Seconds
from app.data.feedback import NO_HISTORY, History
from app.scoring.catalogue import Catalogue, Filters
from app.scoring.jit import kernel
from app.scoring.ratings import UNKNOWN_ITEM, Estimates, Rater, RatingScorer
from app.scoring.reasons import Source, rating_reasons, relevance_reasons, sources_of
from app.scoring.relevance import Taste
from app.scoring.similar import WELL_KNOWN, Likeness, chosen_alike, likeness_of, rated_alike
from app.scoring.snapshot import Snapshot
from app.scoring.vectors import ItemVectors

Basis = Literal["personal", "item", "user", "global"]
RankBy = Literal["relevance", "rating"]

LONG_HISTORY = 2000  # a shorter one is summed for lists only when a list is asked for
_CACHED_LIKENESSES = 8000


class ListQuery(NamedTuple):
    n: int = 10
    offset: int = 0
    filters: Filters = Filters()
    rank_by: RankBy = "relevance"
    explain: bool = False

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.n)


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
        self.stamp = object()
        self._likenesses: FIFOCache[int, Likeness] = FIFOCache(_CACHED_LIKENESSES)
        self.item_count = len(catalogue)
        for vectors in self._vectors:
            vectors.cover(catalogue.tags, np.arange(self.item_count, dtype=np.int32))
        self.nobody = self.profile(NO_HISTORY)

    def with_ratings(self, ratings: RatingScorer) -> "Recommender":
        """Another one, which shares this one's ranker."""
        other = copy(self)
        other.ratings, other.stamp = ratings, object()
        ratings.vectors.cover(self.catalogue.tags, np.arange(other.item_count, dtype=np.int32))
        other.nobody = other.profile(NO_HISTORY)
        return other

    def reserve(self, item_count: int) -> None:
        """Spares `follow` the copying of arrays that are too short. Any thread may call it."""
        for vectors in self._vectors:
            vectors.reserve(item_count)

    def follow(self, changed: Ints) -> None:
        """Catches up with retagged and new items of the catalogue, the new ones in key order."""
        if not len(changed):
            return
        retagged = changed[changed < self.item_count]
        for vectors in self._vectors:
            vectors.cover(self.catalogue.tags, changed)
            if not vectors.support[retagged].all():  # a row changed that profiles may rest on
                self.stamp = object()
        self.item_count = max(self.item_count, int(changed.max()) + 1)
        self._likenesses = FIFOCache(_CACHED_LIKENESSES)

    def key_of(self, item_id: str) -> int:
        """`UNKNOWN_ITEM` also for an item that came after this was replaced by another."""
        key = self.catalogue.keys.get(item_id, UNKNOWN_ITEM)
        return key if key < self.item_count else UNKNOWN_ITEM

    @property
    def _vectors(self) -> list[ItemVectors]:
        return [part.vectors for part in (self.ratings, self.ranker) if part]

    def profile(self, history: History) -> Profile:
        """Items newer than `item_count` are left out. Any thread may call it."""
        stamp = self.stamp
        if history.items.max(initial=-1) >= self.item_count:
            history = history.select(history.items < self.item_count)
        rater = self.ratings.fold_in(history) if self.ratings else None
        taste = self.ranker.taste(history) if len(history.items) > LONG_HISTORY else None
        return Profile(history, rater, stamp, taste)

    def predict(
        self, profiles: Sequence[Profile], users: Ints, items: Ints, times: Seconds
    ) -> Estimates | None:
        """For each pair of `profiles[user]` and item, or `UNKNOWN_ITEM`. None without ratings."""
        if self.ratings is None:
            return None
        raters = [profile.rater for profile in profiles if profile.rater]
        return self.ratings.predict(raters, users, items, times)

    def bases(self, profiles: Sequence[Profile], users: list[int], items: list[int]) -> list[Basis]:
        """What the prediction for each pair has to go on."""
        if self.ratings is None:
            return ["global"] * len(items)
        vectors, tags = self.ratings.vectors, self.catalogue.tags
        support = vectors.support.data
        has_rated = [bool(profile.rater and profile.rater.count) for profile in profiles]
        return [
            ("personal" if has_rated[user] else "item")
            if item != UNKNOWN_ITEM and (support[item] or vectors.knows(tags[item]))
            else ("user" if has_rated[user] else "global")
            for user, item in zip(users, items, strict=True)
        ]

    def recommend(self, profile: Profile, query: ListQuery) -> Listing:
        eligible = self.catalogue.eligible(profile.history, query.filters)[: self.item_count]
        if query.rank_by == "rating" and self.ratings and profile.rater:
            return self._best_rated(self.ratings, profile, profile.rater, eligible, query)
        taste = profile.taste = profile.taste or self.ranker.taste(profile.history)
        vectors, page = self.ranker.vectors, query.page
        items, scores = self.ranker.top(taste, eligible, page.stop)
        items, scores = items[page], scores[page]
        sources = sources_of("personal", scores > vectors.base[items], vectors.support[items])
        because = relevance_reasons(self.ranker, taste, items) if query.explain else None
        return self._listing(profile, items, scores, sources, because)

    def similar(self, item: int, query: ListQuery) -> Listing:
        """Items like this one, which may be `UNKNOWN_ITEM`."""
        if item == UNKNOWN_ITEM:
            return self.recommend(self.nobody, query)
        eligible = self.catalogue.eligible(NO_HISTORY, query.filters)[: self.item_count]
        eligible[item] = False
        scorer = self.ratings if query.rank_by == "rating" else None
        if scorer and _has_tastes(scorer) and scorer.vectors.support[item] >= WELL_KNOWN:
            found = rated_alike(scorer, item, eligible, query.page)
        else:
            found = chosen_alike(self.ranker, self._likeness(item), eligible, query.page)
        items, scores, sources = found
        because = [[item] for _ in sources] if query.explain else None
        return self._listing(self.nobody, items, scores, sources, because)

    def _likeness(self, item: int) -> Likeness:
        if (likeness := self._likenesses.get(item)) is None:
            likeness = likeness_of(self.ranker, self.catalogue, item)
            if likeness.offsets is None:  # which are as long as the catalogue
                self._likenesses[item] = likeness
        return likeness

    def _best_rated(
        self, scorer: RatingScorer, profile: Profile, rater: Rater, eligible: Mask, query: ListQuery
    ) -> Listing:
        vectors, page = scorer.vectors, query.page
        items, scores = vectors.top(
            *scorer.list_terms(rater, int(time.time())), eligible, page.stop
        )
        items, scores = items[page], scores[page]
        known: Source = "personal" if rater.count and _has_tastes(scorer) else "popular"
        sources: list[Source] = [
            known if support else "tags" if vectors.knows(self.catalogue.tags[item]) else "popular"
            for item, support in zip(items.tolist(), vectors.support[items].tolist(), strict=True)
        ]
        because = rating_reasons(scorer, profile.history, items) if query.explain else None
        scores = scorer.scale.mean + scorer.scale.spread * scores
        return self._listing(profile, items, scores, sources, because)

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


def _has_tastes(scorer: RatingScorer) -> bool:
    """Whether users differ by more than a bias, which leaves the order of items alone."""
    return len(scorer.prior_mean) > 1


@kernel
def _to_scale(scores: Floats, mean: float, spread: float, lowest: float, highest: float) -> None:
    for n in range(len(scores)):
        scores[n] = min(max(mean + spread * scores[n], lowest), highest)
