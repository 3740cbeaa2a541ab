"""The data of an experiment, its summary, and the folds cut from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from app.data.aliases import Ints, Longs, Mask
from app.data.errors import InvalidInput, NoData
from app.data.feedback import TrainingData
from app.data.splits import at_random, in_folds, latest, pair_keys
from app.experiments.in_time_order import InTimeOrder
from app.experiments.trials import RANKER, ModelSpec
from app.training.held_out import HeldOut, LikedRatings, catalogue_of

Split = Literal["random", "k-fold", "latest", "time"]


class Plan(NamedTuple):
    split: Split = "random"
    test_share: float = 0.2
    folds: int = 5
    seed: int = 0
    k: int = 10
    relevant_from: float | None = None
    min_ratings: int = 0


class CountStats(BaseModel):
    least: int
    median: float
    mean: float
    most: int

    @classmethod
    def of(cls, counts: Longs) -> CountStats:
        middle = float(np.median(counts))
        return cls(least=counts.min(), median=middle, mean=counts.mean(), most=counts.max())


class DataSummary(BaseModel):
    """Users and items without rows are not counted."""

    ratings: int
    events: int
    users: int
    items: int
    density: float
    lowest_rating: float | None
    highest_rating: float | None
    mean_rating: float | None
    per_user: CountStats
    per_item: CountStats

    @classmethod
    def of(cls, data: TrainingData) -> DataSummary:
        per_user, per_item = row_counts(data.users), row_counts(data.items)
        ratings = data.ratings().values
        return cls(
            ratings=len(ratings),
            events=len(data) - len(ratings),
            users=len(per_user),
            items=len(per_item),
            density=len(data) / len(per_user) / len(per_item),
            lowest_rating=ratings.min() if len(ratings) else None,
            highest_rating=ratings.max() if len(ratings) else None,
            mean_rating=ratings.mean(dtype=np.float64) if len(ratings) else None,
            per_user=CountStats.of(per_user),
            per_item=CountStats.of(per_item),
        )


class TestSummary(BaseModel):
    """What the scores rest on, over all folds."""

    split: str
    ratings: int
    rating_users: int
    list_users: int
    left_out: int  # rows of a test file whose user and item are in the training file too
    k: int
    relevant_from: float | None


class Experiment:
    """`given` is the user's own test set, if any. `folds()` cuts test sets from the data."""

    def __init__(self, data: TrainingData, plan: Plan, test: TrainingData | None = None) -> None:
        if not len(data):
            raise NoData("There are no ratings or events to evaluate on.")
        if plan.min_ratings > 1:
            data, test = _without_sparse(data, test, plan.min_ratings)
        self.repeated = 0
        if test is not None:
            seen = np.isin(pair_keys(test.users, test.items), pair_keys(data.users, data.items))
            test, self.repeated = test.select(~seen), int(seen.sum())
            if not len(test):
                raise NoData("Every row of the test file is filtered out, or in the training file.")
        self.data, self.plan = data, plan
        self.catalogue = catalogue_of(data)
        self.liking = LikedRatings.of(data.ratings().values, plan.relevant_from)
        if data.has_ratings and not self.liking.threshold <= self.liking.highest:
            raise InvalidInput(
                f"No rating reaches {self.liking.threshold:g}, so nothing would be relevant. "
                f"The highest is {self.liking.highest:g}."
            )
        self.given = None if test is None else HeldOut(data, test, self.liking, plan.k)

    def suited(self, specs: Sequence[ModelSpec]) -> list[ModelSpec]:
        """Those that can learn from this data, of which there must be one."""
        suited = [spec for spec in specs if self.data.has_ratings or not spec.predicts_ratings]
        if not suited:
            raise NoData(
                f"{specs[0].name} needs ratings, and the data holds only events. "
                f"`evaluate -m {RANKER}` scores the list ranker, which works with events alone."
            )
        return suited

    def folds(self) -> list[HeldOut]:
        data, masks = self.data, self._masks()
        if any(held.all() or not held.any() for held in masks):
            raise NoData(
                f"There is too little data ({len(data):,} in all) for {self._split_name()}."
            )
        if self.plan.split == "time":
            return [InTimeOrder(data, masks[0], self.liking, self.plan.k)]
        return [
            HeldOut(data.select(~held), data.select(held), self.liking, self.plan.k)
            for held in masks
        ]

    def describe(self, folds: Sequence[HeldOut]) -> TestSummary:
        return TestSummary(
            split="the test file" if folds[0] is self.given else self._split_name(),
            ratings=sum(len(fold.rated) for fold in folds),
            rating_users=len(np.unique(np.concatenate([fold.rated.users for fold in folds]))),
            list_users=len(np.unique(np.concatenate([fold.list_users for fold in folds]))),
            left_out=self.repeated * (folds[0] is self.given),
            k=self.plan.k,
            relevant_from=None if not self.data.has_ratings else self.liking.threshold,
        )

    def _masks(self) -> list[Mask]:
        data, plan = self.data, self.plan
        if plan.split == "k-fold":
            return in_folds(data, plan.folds, plan.seed)
        if plan.split == "random":
            return [at_random(data, plan.test_share, plan.seed)]
        if data.times.min() == data.times.max():
            raise InvalidInput("The data has no timestamps that differ. Choose another split.")
        share = plan.test_share
        if plan.split == "time":
            return [data.times > np.quantile(data.times, 1 - share, method="lower")]
        return [latest(data, lambda counts: (counts * share).astype(np.int64), plan.seed)]

    def _split_name(self) -> str:
        share = f"{100 * self.plan.test_share:g}%"
        return {
            "random": f"a random {share} of the rows",
            "k-fold": f"{self.plan.folds}-fold cross-validation",
            "latest": f"the latest {share} of each user's rows",
            "time": f"the latest {share} of the log, replayed in order",
        }[self.plan.split]


def row_counts(column: Ints) -> Longs:
    counts = np.bincount(column)
    return counts[counts > 0]


def _without_sparse(
    data: TrainingData, test: TrainingData | None, fewest: int
) -> tuple[TrainingData, TrainingData | None]:
    """Counts once, in `data`. Dropped items leave the catalogue too, so that no list holds them."""
    users = np.bincount(data.users, minlength=data.user_count) >= fewest
    items = np.bincount(data.items, minlength=data.item_count) >= fewest
    numbers = (np.cumsum(items) - 1).astype(np.int32)
    keys = np.flatnonzero(items).tolist()
    tags = [data.item_tags[key] for key in keys]
    catalogue = [
        data.catalogue[old]._replace(key=new) for new, old in enumerate(keys) if data.catalogue
    ]

    def kept(part: TrainingData) -> TrainingData:
        part = part.select(users[part.users] & items[part.items])
        return replace(part, items=numbers[part.items], item_tags=tags, catalogue=catalogue)

    if not len(data := kept(data)):
        raise NoData(f"No rows are left whose user and item both have {fewest} ratings.")
    return data, None if test is None else kept(test)
