"""Predictions and lists from a snapshot and a history: for users, visitors and evaluation.

Every list takes the same steps: find the eligible items, rank them, adjust the order, cut the
page, and explain it.
"""

import time
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
from cachetools import FIFOCache

from app.data.aliases import Ints, Mask, Seconds
from app.data.batch import DAY_SECONDS
from app.data.feedback import NO_HISTORY, History, Kind
from app.data.items import Item
from app.kernels.top import first_eligible
from app.lists.adjust import diversified, rotated, with_promotion
from app.lists.baskets import partners
from app.lists.catalogue import Catalogue, Filters
from app.lists.query import Listing, ListQuery, RankBy
from app.lists.rankings import Ranking, by_age, by_rating, by_relevance, by_trend
from app.lists.related import (
    WELL_KNOWN_SUPPORT,
    by_baskets,
    likeness,
    similar_by_rating,
    similar_by_relevance,
)
from app.lists.signals.base import NO_ITEMS, Request
from app.lists.signals.trend import Trend
from app.lists.snapshot import Snapshot
from app.lists.taste import Taste, taste_of
from app.ratings.scorer import UNKNOWN_ITEM, Estimates, RatingScorer, UserFactors
from app.ratings.vectors import ItemVectors

Basis = Literal["personal", "item", "user", "global"]
CartBasis = Literal["baskets", "similar", "popular"]

# A history longer than this gets its taste at once, while it is being folded in off the event loop.
LONG_HISTORY = 2000
_REMEMBERED_SIMILAR_LISTS, _MAX_REMEMBERED_ITEMS = 8000, 30
_WITH_REASONS = ("personal", "similar", "tags", "together")


class _Remembered(NamedTuple):
    """A list, and all that it depends on beside its user or item."""

    conditions: tuple[object, ...]
    listing: Listing


@dataclass(slots=True)
class Profile:
    """A history folded in: as `user_factors` for ratings, and as `taste` for lists.

    It stays valid for as long as its `generation` is the recommender's.
    """

    history: History
    user_factors: UserFactors | None
    generation: object
    taste: Taste | None = None
    has_visit: bool = False  # the request added feedback to a stored history
    last_list: _Remembered | None = None


class Recommender:
    """It owns the snapshot's arrays, and makes the rows of items without feedback from their text.

    `generation` is a new object whenever a row changes that a profile may have been made from.
    """

    def __init__(
        self, snapshot: Snapshot, catalogue: Catalogue, trend: Trend | None = None
    ) -> None:
        self.ratings = snapshot.ratings
        self.ranker = snapshot.ranker
        self.baskets = snapshot.baskets
        self.catalogue = catalogue
        self.trend = Trend() if trend is None else trend
        self.generation = object()
        self._similar_lists = FIFOCache[int, _Remembered](_REMEMBERED_SIMILAR_LISTS)
        self.item_count = len(catalogue)
        self._update_vectors(np.arange(self.item_count, dtype=np.int32))
        self.unknown_user = self.profile(NO_HISTORY)

    def with_ratings(self, ratings: RatingScorer) -> Recommender:
        """A recommender with another rating model, which shares this one's ranker."""
        other = copy(self)
        other.ratings, other.generation = ratings, object()
        ratings.vectors.update_from_tags(
            self.catalogue.tags.__getitem__, np.arange(other.item_count, dtype=np.int32)
        )
        other.unknown_user = other.profile(NO_HISTORY)
        return other

    def reserve(self, item_count: int) -> None:
        """Spares `follow` the copying of arrays that are too short. Any thread may call it."""
        for vectors in self._vectors:
            vectors.reserve(item_count)

    def follow(self, changed: Ints) -> None:
        """Catches up with edited and new items of the catalogue, the new ones in key order."""
        if not len(changed):
            return
        self._update_vectors(changed)
        edited = changed[changed < self.item_count]
        if self.ratings and not self.ratings.vectors.support[edited].all():
            self.generation = object()
        self.item_count = max(self.item_count, int(changed.max()) + 1)

    def key_of(self, item_id: str) -> int:
        """`UNKNOWN_ITEM` if the catalogue lacks it, or gained it after this one was swapped out."""
        key = self.catalogue.keys.get(item_id, UNKNOWN_ITEM)
        return key if key < self.item_count else UNKNOWN_ITEM

    def _update_vectors(self, changed: Ints) -> None:
        self.ranker.vectors.update_from_tags(self.catalogue.words.words_of, changed)
        if self.ratings:
            self.ratings.vectors.update_from_tags(self.catalogue.tags.__getitem__, changed)

    @property
    def _vectors(self) -> list[ItemVectors]:
        return [part.vectors for part in (self.ratings, self.ranker) if part]

    def profile(self, history: History, *, for_lists: bool = False) -> Profile:
        """Items newer than `item_count` are left out. Any thread may call it."""
        generation = self.generation
        if history.items.max(initial=-1) >= self.item_count:
            history = history.select(history.items < self.item_count)
        user_factors = self.ratings.fold_in(history) if self.ratings else None
        taste = self._taste(history) if for_lists or len(history.items) > LONG_HISTORY else None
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

    def request(self, profile: Profile, eligible: Mask) -> Request:
        """What the ranker's signals are asked."""
        profile.taste = profile.taste or self._taste(profile.history)
        unseen = eligible
        if np.count_nonzero(eligible.take(profile.history.items)):
            unseen = eligible.copy()
            unseen[profile.history.items] = False
        return Request(
            profile.taste,
            eligible,
            unseen,
            self.catalogue,
            self.trend,
            self.ranker.grading,
            self.ratings,
            profile.user_factors,
        )

    def recommend(self, profile: Profile, query: ListQuery) -> Listing:
        conditions = *self._conditions(query), self.trend.version
        if profile.last_list and profile.last_list.conditions == conditions:
            return profile.last_list.listing
        listing = self.recommend_among(profile, query)
        profile.last_list = _Remembered(conditions, listing) if _is_small(query) else None
        return listing

    def recommend_among(
        self, profile: Profile, query: ListQuery, among: Mask | None = None
    ) -> Listing:
        """A backtest gives `among`, the items that existed at the time."""
        eligible = self._eligible(profile.history, query.filters)
        if among is not None:
            eligible &= among
        return self._list(partial(self._for_user, profile, query), eligible, profile, query)

    def similar(self, item: int, query: ListQuery, viewer: Profile | None = None) -> Listing:
        """Items like this one, which may be `UNKNOWN_ITEM`, less what the viewer has seen."""
        if item == UNKNOWN_ITEM and viewer is None:
            return self.recommend(self.unknown_user, query)
        given = np.array([] if item == UNKNOWN_ITEM else [item], np.int32)
        if viewer or query.rank_by == "trending" or not _is_small(query):
            return self._similar(given, query, viewer or self.unknown_user)
        conditions, last = self._conditions(query), self._similar_lists.get(item)
        if not (last and last.conditions == conditions):
            last = _Remembered(conditions, self._similar(given, query, self.unknown_user))
            self._similar_lists[item] = last
        return last.listing

    def bought_together(
        self, cart: Ints, query: ListQuery, viewer: Profile
    ) -> tuple[Listing, CartBasis]:
        """Where no basket links the cart to an eligible item, the list is of similar items."""
        if query.rank_by == "trending":  # as the control group gets it
            return self._similar(cart, query, viewer), "popular"
        eligible = self._eligible(viewer.history, query.filters)
        eligible[cart] = False
        if not len(partners(self.baskets, cart, eligible)[0]):
            return self._similar(cart, query, viewer), "similar" if len(cart) else "popular"

        def similar_to(items: Ints, among: Mask) -> Ranking:
            request = self.request(self._owner_of(items if len(items) else cart), among)
            return similar_by_relevance(self.ranker, request, cart)

        rank = partial(by_baskets, self.baskets, cart, similar_to)
        return self._list(rank, eligible, viewer, query), "baskets"

    def _similar(self, items: Ints, query: ListQuery, viewer: Profile) -> Listing:
        eligible = self._eligible(viewer.history, query.filters)
        eligible[items] = False
        return self._list(partial(self._for_items, items, query), eligible, viewer, query)

    def _for_user(self, profile: Profile, query: ListQuery, eligible: Mask) -> Ranking:
        if query.rank_by == "trending":
            return by_trend(self.ranker, self.trend, eligible)
        if query.rank_by == "newest":
            return by_age(self.catalogue, eligible)
        if query.rank_by == "rating" and self.ratings and profile.user_factors:
            user = profile.history, profile.user_factors
            return by_rating(self.ratings, *user, self.catalogue, eligible)
        request = self.request(profile, eligible)
        has_candidates = query.filters.candidates is not None
        return by_relevance(self.ranker, request, has_candidates, profile.has_visit)

    def _for_items(self, items: Ints, query: ListQuery, eligible: Mask) -> Ranking:
        if not len(items) or query.rank_by in ("trending", "newest"):
            return self._for_user(self.unknown_user, query, eligible)
        scorer, item = self.ratings if query.rank_by == "rating" else None, int(items[0])
        if scorer and scorer.has_factors and scorer.vectors.support[item] >= WELL_KNOWN_SUPPORT:
            return similar_by_rating(scorer, item, eligible)
        return similar_by_relevance(self.ranker, self.request(self._owner_of(items), eligible))

    def _list(
        self, rank: Callable[[Mask], Ranking], eligible: Mask, profile: Profile, query: ListQuery
    ) -> Listing:
        """Ranks, adjusts, cuts the page, and explains it. Ratings are predicted for `profile`."""
        ranking = self._varied(rank(eligible), query)
        if query.promote:
            matching = eligible & self.catalogue.matching(query.promote.where)[: self.item_count]
            offered = self._varied(rank(matching), query)
            ranking = with_promotion(ranking, offered, query.promote.share)

        items, scores = ranking.top(min(query.offset + query.n, self.item_count))
        items, scores = items[query.offset :], scores[query.offset :]
        sources, because = ranking.sources(items), None
        if query.explain:
            pairs = zip(sources, ranking.reasons(items), strict=True)
            because = [reasons if source in _WITH_REASONS else [] for source, reasons in pairs]
        users, now = np.zeros(len(items), np.int32), np.full(len(items), time.time(), np.uint32)
        estimates = self.predict([profile], users, items, now)
        ratings = estimates.ratings if estimates else None
        return Listing(items, scores, ratings, sources, because)

    def _varied(self, ranking: Ranking, query: ListQuery) -> Ranking:
        if query.rotate:
            ranking = rotated(ranking, query.rotate)
        if query.diversity:
            ranking = diversified(
                ranking, query.diversity, partial(likeness, self.ranker, self.catalogue)
            )
        return ranking

    def _conditions(self, query: ListQuery) -> tuple[object, ...]:
        """A predicted rating may change with the day."""
        return query, self.generation, self.catalogue.version(), time.time() // DAY_SECONDS

    def _owner_of(self, items: Ints) -> Profile:
        """Someone who has bought these items, and nothing else."""
        zeros = np.zeros(len(items))
        return Profile(
            History.of(items, zeros + Kind.PURCHASE, zeros, zeros), None, self.generation
        )

    def _taste(self, history: History) -> Taste:
        return taste_of(history, self.ranker.grading, self.item_count)

    def _eligible(self, history: History, filters: Filters) -> Mask:
        return self.catalogue.eligible(history, filters)[: self.item_count]


def _is_small(query: ListQuery) -> bool:
    """Whether the list and its query are sure to take little memory."""
    filters = query.filters
    is_open_ended = filters.exclude or filters.candidates or filters.where or query.promote
    return query.n <= _MAX_REMEMBERED_ITEMS and not is_open_ended


def compile_kernels(snapshot: Snapshot) -> None:
    """Runs every kernel that serving this snapshot needs, so no request waits for the compiler."""
    catalogue = Catalogue(Item(key, str(key), "title") for key in range(3))
    trend = Trend(np.ones(1, np.uint32), np.ones(1, np.int32))
    recommender = Recommender(snapshot, catalogue, trend)
    profile = recommender.profile(History.of([0], [Kind.RATING], [1], [1]))
    first_eligible(NO_ITEMS, np.ones(1, np.bool_), 1)  # which only a large catalogue calls
    for rank_by in get_args(RankBy):
        recommender.recommend(profile, ListQuery(rank_by=rank_by, explain=True))
        recommender.similar(0, ListQuery(rank_by=rank_by, explain=True, diversity=1))
