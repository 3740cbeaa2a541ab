"""Puts held-out rows to the `Recommender`, as requests would, and scores its answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.data.aliases import Doubles, Floats, Ints, Longs, Mask
from app.data.feedback import History, TrainingData, is_rating, shows_interest
from app.data.items import Item
from app.data.metrics import Sample, list_metrics, rating_metrics
from app.data.splits import pair_keys
from app.lists.catalogue import Catalogue
from app.lists.query import ListQuery, RankBy
from app.lists.recommender import Profile, Recommender

BATCH = 128  # users whose profiles are in memory at once
MIN_SHARE_THAT_CAME_LATER = 0.9  # for the test rows to count as what came next; a guess
NO_ITEM = -1


class LikedRatings(NamedTuple):
    """A rating is relevant from `threshold`. Its gain runs from 0 at `lowest` to 1 at `highest`."""

    threshold: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, ratings: Floats, threshold: float | None = None) -> LikedRatings:
        """By default the top quarter of the scale is relevant: 4 of 5, or 8 of 10."""
        if not len(ratings):
            return cls(0, 0, 0)
        lowest, highest = float(ratings.min()), float(ratings.max())
        if threshold is None:
            # A few huge values must not leave nothing relevant.
            top_tenth = float(np.quantile(ratings, 0.9, method="lower"))
            least = min(lowest + 0.75 * (highest - lowest), top_tenth)
            threshold = float(ratings[ratings >= least].min())
        return cls(threshold, lowest, highest)

    def gains(self, ratings: Floats) -> Floats:
        if self.lowest == self.highest:
            return np.ones_like(ratings)
        return ((ratings - self.lowest) / (self.highest - self.lowest)).clip(0, 1)


class Scored(NamedTuple):
    samples: dict[str, Sample]
    lists: Ints  # a row for each user with a relevant item


class _Targets(NamedTuple):
    """The held-out pairs of a user and an item, in order of their keys."""

    keys: Longs
    gains: Doubles
    relevant: Mask


class HeldOut:
    """`test` is predicted from the histories in `train`. They number users and items alike."""

    def __init__(self, train: TrainingData, test: TrainingData, liking: LikedRatings, k: int = 10):
        self.train, self.test, self.liking, self.k = train, test, liking, k
        self.users = np.unique(test.users)
        self.rated = test.ratings()
        self.rating_users = np.searchsorted(self.users, self.rated.users).astype(np.int32)

    def profiles(self, recommender: Recommender) -> Iterator[Profile]:
        return map(recommender.profile, self._histories)

    def answer(self, recommender: Recommender, rank_by: RankBy | None) -> Scored:
        """Rating metrics if the recommender predicts, and list metrics unless `rank_by` is None."""
        pending = self.profiles(recommender)
        predicted, lists = [], []
        for first in range(0, len(self.users), BATCH):
            batch = list(islice(pending, BATCH))
            rows = slice(*np.searchsorted(self.rating_users, [first, first + BATCH]))
            if recommender.ratings and rows.stop > rows.start:
                pairs = (
                    self.rating_users[rows] - first,
                    self.rated.items[rows],
                    self.rated.times[rows],
                )
                estimates = recommender.predict(batch, *pairs)
                assert estimates
                predicted.append(estimates.ratings)
            if rank_by:
                listed = np.flatnonzero(self._relevant_counts[first : first + BATCH])
                lists += [self._list(recommender, batch[user], rank_by) for user in listed]

        samples = self.score_ratings(np.concatenate(predicted)) if predicted else {}
        table = np.full((len(lists), self.k), NO_ITEM, np.int32)
        for row, items in zip(table, lists, strict=True):
            row[: len(items)] = items
        return Scored(samples | (self._score_lists(table) if lists else {}), table)

    def score_ratings(self, predicted: Floats) -> dict[str, Sample]:
        errors = predicted.astype(np.float64) - self.rated.values
        return self._samples(rating_metrics(errors), self.rated.users)

    @cached_property
    def list_users(self) -> Ints:
        """The users with a relevant item."""
        return self.users[self._relevant_counts > 0]

    @cached_property
    def for_ranker(self) -> HeldOut:
        """Undated, unless the test rows are what came next: otherwise recency would mislead."""
        last = np.zeros(self.train.user_count, np.uint32)
        np.maximum.at(last, self.train.users, self.train.times)
        if np.mean(self.test.times >= last[self.test.users]) > MIN_SHARE_THAT_CAME_LATER:
            return self
        undated = replace(self.train, times=np.zeros_like(self.train.times))
        return HeldOut(undated, self.test, self.liking, self.k)

    def _list(self, recommender: Recommender, profile: Profile, rank_by: RankBy) -> Ints:
        return recommender.recommend(profile, ListQuery(self.k, rank_by=rank_by)).items

    def _score_lists(self, lists: Ints) -> dict[str, Sample]:
        targets, users = self._targets, self.list_users
        keys = pair_keys(users[:, None], lists)
        places = np.searchsorted(targets.keys, keys).clip(max=len(targets.keys) - 1)
        found = targets.keys[places] == keys

        owners = targets.keys >> 32
        by_gain = targets.gains[np.lexsort((-targets.gains, owners))]
        best = np.searchsorted(owners, users)[:, None] + np.arange(self.k)
        own = best < np.searchsorted(owners, users, side="right")[:, None]
        terms = list_metrics(
            (found & targets.relevant[places]).astype(np.float64),
            self._relevant_counts[self._relevant_counts > 0],
            found * targets.gains[places],
            own * by_gain.take(best, mode="clip"),
        )
        return self._samples(terms, users)

    def _samples(self, terms: dict[str, Doubles], users: Ints) -> dict[str, Sample]:
        return {name: Sample.of(terms[name], users, self.train.user_count) for name in terms}

    @cached_property
    def _histories(self) -> list[History]:
        return [self.train.history(user) for user in self.users.tolist()]

    @cached_property
    def _targets(self) -> _Targets:
        """An event counts in full, unless a dismissal or a rating of that item says less."""
        test, liking = self.test, self.liking
        rated, interested = is_rating(test.kinds), shows_interest(test.kinds)
        keys, pairs = np.unique(pair_keys(test.users, test.items), return_inverse=True)
        gains, relevant = np.ones(len(keys)), np.ones(len(keys), np.bool_)
        np.minimum.at(gains, pairs, np.where(rated, liking.gains(test.values), interested))
        relevant[pairs[~np.where(rated, test.values >= liking.threshold, interested)]] = False
        return _Targets(keys, gains, relevant)

    @cached_property
    def _relevant_counts(self) -> Longs:
        owners = self._targets.keys[self._targets.relevant] >> 32
        return np.bincount(np.searchsorted(self.users, owners), minlength=len(self.users))


def catalogue_of(data: TrainingData) -> Catalogue:
    """Every item, all available. A large one takes seconds to build, so share it."""
    if data.catalogue:
        return Catalogue(data.catalogue)
    return Catalogue(Item(key, str(key), tags=tags) for key, tags in enumerate(data.item_tags))
