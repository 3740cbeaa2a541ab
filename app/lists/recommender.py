"""Predictions and lists from a snapshot and a history: for users, visitors and evaluation."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from cachetools import FIFOCache

from app.data.aliases import Floats, Ints, Seconds
from app.data.feedback import NO_HISTORY, History, Kind
from app.data.items import Item
from app.lists.catalogue import Catalogue, Filters
from app.lists.rankings import (
    WELL_KNOWN_SUPPORT,
    Ranking,
    Source,
    by_rating,
    by_relevance,
    similar_by_rating,
    similar_by_relevance,
)
from app.lists.signals.relevance import Taste
from app.lists.snapshot import Snapshot
from app.ratings.scorer import UNKNOWN_ITEM, Estimates, RatingScorer, UserFactors
from app.ratings.vectors import ItemVectors

Basis = Literal["personal", "item", "user", "global"]
RankBy = Literal["relevance", "rating"]

# A history longer than this gets its taste at once, while it is being folded in off the event loop.
LONG_HISTORY = 2000
_CACHED_SIMILAR_RANKINGS = 8000  # of a few kilobytes each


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
    """A history folded in: as `user_factors` for ratings, and as `taste` for lists.

    It stays valid for as long as its `generation` is the recommender's.
    """

    history: History
    user_factors: UserFactors | None
    generation: object
    taste: Taste | None = None


class Recommender:
    """It owns the snapshot's arrays, and makes the rows of items without feedback from their tags.

    `generation` is a new object whenever a row changes that a profile may have been made from.
    """

    def __init__(self, snapshot: Snapshot, catalogue: Catalogue) -> None:
        self.ratings = snapshot.ratings
        self.ranker = snapshot.ranker
        self.catalogue = catalogue
        self.generation = object()
        self._similar_rankings: FIFOCache[int, Ranking] = FIFOCache(_CACHED_SIMILAR_RANKINGS)
        self.item_count = len(catalogue)
        for vectors in self._vectors:
            vectors.update_from_tags(catalogue.tags, np.arange(self.item_count, dtype=np.int32))
        self.unknown_user = self.profile(NO_HISTORY)

    def with_ratings(self, ratings: RatingScorer) -> "Recommender":
        """A recommender with another rating model, which shares this one's ranker."""
        other = copy(self)
        other.ratings, other.generation = ratings, object()
        ratings.vectors.update_from_tags(
            self.catalogue.tags, np.arange(other.item_count, dtype=np.int32)
        )
        other.unknown_user = other.profile(NO_HISTORY)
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
            vectors.update_from_tags(self.catalogue.tags, changed)
            if not vectors.support[retagged].all():
                self.generation = object()
        self.item_count = max(self.item_count, int(changed.max()) + 1)
        self._similar_rankings = FIFOCache(_CACHED_SIMILAR_RANKINGS)

    def key_of(self, item_id: str) -> int:
        """`UNKNOWN_ITEM` if the catalogue lacks it, or gained it after this one was swapped out."""
        key = self.catalogue.keys.get(item_id, UNKNOWN_ITEM)
        return key if key < self.item_count else UNKNOWN_ITEM

    @property
    def _vectors(self) -> list[ItemVectors]:
        return [part.vectors for part in (self.ratings, self.ranker) if part]

    def profile(self, history: History) -> Profile:
        """Items newer than `item_count` are left out. Any thread may call it."""
        generation = self.generation
        if history.items.max(initial=-1) >= self.item_count:
            history = history.select(history.items < self.item_count)
        user_factors = self.ratings.fold_in(history) if self.ratings else None
        taste = self.ranker.taste(history) if len(history.items) > LONG_HISTORY else None
        return Profile(history, user_factors, generation, taste)

    def predict(
        self, profiles: Sequence[Profile], users: Ints, items: Ints, times: Seconds
    ) -> Estimates | None:
        """For each pair of `profiles[user]` and item, or `UNKNOWN_ITEM`. None without ratings."""
        if self.ratings is None:
            return None
        users_factors = [profile.user_factors for profile in profiles if profile.user_factors]
        return self.ratings.predict(users_factors, users, items, times)

    def basis_of_each(
        self, profiles: Sequence[Profile], users: list[int], items: list[int]
    ) -> list[Basis]:
        """What the prediction for each pair has to go on."""
        if self.ratings is None:
            return ["global"] * len(items)
        vectors, tags = self.ratings.vectors, self.catalogue.tags
        support = vectors.support.data
        has_rated = [
            bool(profile.user_factors and profile.user_factors.count) for profile in profiles
        ]
        return [
            ("personal" if has_rated[user] else "item")
            if item != UNKNOWN_ITEM and (support[item] or vectors.knows_any(tags[item]))
            else ("user" if has_rated[user] else "global")
            for user, item in zip(users, items, strict=True)
        ]

    def recommend(self, profile: Profile, query: ListQuery) -> Listing:
        if query.rank_by == "rating" and self.ratings and profile.user_factors:
            ranking = by_rating(self.ratings, profile.history, profile.user_factors, self.catalogue)
        else:
            profile.taste = profile.taste or self.ranker.taste(profile.history)
            ranking = by_relevance(self.ranker, profile.taste)
        return self._make_list(ranking, profile, query)

    def similar(self, item: int, query: ListQuery) -> Listing:
        """Items like this one, which may be `UNKNOWN_ITEM`."""
        if item == UNKNOWN_ITEM:
            return self.recommend(self.unknown_user, query)
        scorer = self.ratings if query.rank_by == "rating" else None
        if scorer and scorer.has_factors and scorer.vectors.support[item] >= WELL_KNOWN_SUPPORT:
            ranking = similar_by_rating(scorer, item)
        elif item in self._similar_rankings:
            ranking = self._similar_rankings[item]
        else:
            ranking = similar_by_relevance(self.ranker, self.catalogue, item)
            if ranking.offsets is self.ranker.vectors.base:  # others are too large to keep
                self._similar_rankings[item] = ranking
        return self._make_list(ranking, self.unknown_user, query, without=item)

    def _make_list(
        self, ranking: Ranking, profile: Profile, query: ListQuery, without: int | None = None
    ) -> Listing:
        """The pipeline that every list goes through."""
        # Eligible items.
        eligible = self.catalogue.eligible(profile.history, query.filters)[: self.item_count]
        if without is not None:
            eligible[without] = False

        # Candidates and their scores. One exact pass gives both: the best, up to the page's end.
        end = query.offset + query.n
        items, scores = ranking.vectors.top(
            ranking.offsets, ranking.query, eligible, end, ranking.boosts
        )

        # Adjust the scores for display. The order stays.
        shown_scores = ranking.adjust(scores)

        # Page.
        page = slice(query.offset, end)
        items, scores, shown_scores = items[page], scores[page], shown_scores[page]

        # Explain.
        sources, because = ranking.sources(items, scores), None
        if query.explain:
            pairs = zip(sources, ranking.reasons(items), strict=True)
            because = [[] if source == "popular" else reasons for source, reasons in pairs]
        users, now = np.zeros(len(items), np.int32), np.full(len(items), time.time(), np.uint32)
        estimates = self.predict([profile], users, items, now)
        ratings = estimates.ratings if estimates else None
        return Listing(items, shown_scores, ratings, sources, because)


def compile_kernels(snapshot: Snapshot) -> None:
    """Runs every kernel that serving this snapshot needs, so no request waits for the compiler."""
    recommender = Recommender(snapshot, Catalogue(Item(key, str(key)) for key in range(3)))
    profile = recommender.profile(History.of([0], [Kind.RATING], [1], [1]))
    for rank_by in get_args(RankBy):
        recommender.recommend(profile, ListQuery(rank_by=rank_by, explain=True))
        recommender.similar(0, ListQuery(rank_by=rank_by, explain=True))
