"""Predictions and lists from a snapshot and a history: for users, visitors and evaluation."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.data.arrays import Floats, Ints, Seconds
from app.data.feedback import NO_HISTORY, History
from app.scoring.catalogue import Catalogue, Filters
from app.scoring.ratings import UNKNOWN_ITEM, Estimates, Rater
from app.scoring.snapshot import Snapshot

Basis = Literal["personal", "item", "user", "global"]
RankBy = Literal["relevance", "rating"]
Source = Literal["personal", "similar", "tags", "popular"]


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


class Recommender:
    """Takes the snapshot's arrays over: rows of items without feedback follow the catalogue."""

    def __init__(self, snapshot: Snapshot, catalogue: Catalogue) -> None:
        self.ratings = snapshot.ratings
        self.ranker = snapshot.ranker
        self.catalogue = catalogue
        self.item_count = 0
        self.stamp = object()
        self.follow(np.arange(len(catalogue), dtype=np.int32))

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
        return Profile(history, rater, self.stamp)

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
            vectors.support[item]
            or any(tag in vectors.tag_numbers for tag in self.catalogue.tags[item])
        ):
            return "personal" if profile.rater.count else "item"
        return "user" if profile.rater.count else "global"

    def recommend(self, profile: Profile, query: ListQuery) -> Listing:
        eligible = self.catalogue.eligible(profile.history, query.filters)
        end = query.offset + query.n
        if query.rank_by == "rating" and self.ratings and profile.rater:
            terms = self.ratings.list_terms(profile.rater, int(time.time()))
            items, scores = self.ratings.vectors.top(*terms, eligible, end)
            scores = self.ratings.scale.mean + self.ratings.scale.spread * scores
        else:
            vectors = self.ranker.vectors
            nothing = np.zeros(vectors.factors.shape[1], np.float32)
            items, scores = vectors.top(vectors.base, nothing, eligible, end)
        return self._listing(profile, items[query.offset :], scores[query.offset :], query)

    def similar(self, item: int, query: ListQuery) -> Listing:
        """Items like this one, which may be `UNKNOWN_ITEM`."""
        exclude = [*query.filters.exclude, *self.catalogue.ids[item : item + 1]]
        filters = query.filters._replace(exclude=exclude)
        return self.recommend(self.profile(NO_HISTORY), query._replace(filters=filters))

    def _listing(self, profile: Profile, items: Ints, scores: Floats, query: ListQuery) -> Listing:
        now = np.full(len(items), time.time(), np.uint32)
        estimates = self.predict([profile], np.zeros_like(items), items, now)
        sources: list[Source] = ["popular"] * len(items)
        because: list[list[int]] | None = [[] for _ in items] if query.explain else None
        return Listing(items, scores, estimates and estimates.ratings, sources, because)
