"""The split by time: each list is asked for just before its user acted, as on a live site."""

from functools import cached_property

import numpy as np

from app.data.aliases import Ints, Mask
from app.data.feedback import TrainingData, is_rating, shows_interest
from app.data.metrics import Sample, list_metrics
from app.lists.query import ListQuery, RankBy
from app.lists.recommender import Recommender
from app.training.asks import MAX_ASKS, Ask, Timeline, Walk
from app.training.backtest import grading_of, list_for
from app.training.held_out import NO_ITEM, HeldOut, LikedRatings, Scored


class InTimeOrder(HeldOut):
    """Models are fitted once, on the rows before the test. Histories and the trend move on."""

    def __init__(self, data: TrainingData, is_test: Mask, liking: LikedRatings, k: int) -> None:
        super().__init__(data.select(~is_test), data.select(is_test), liking, k)
        timeline = Timeline(data.in_time_order(), grading_of(data))
        first = np.searchsorted(timeline.data.times[timeline.starts], self.test.times.min())
        self._walk = Walk(timeline, timeline.sample(int(first), len(timeline), MAX_ASKS))

    def answer(self, recommender: Recommender, rank_by: RankBy | None) -> Scored:
        scored = super().answer(recommender, None)
        if rank_by is None or not len(self._asking_users):
            return scored
        lists = np.full((len(self._asking_users), self.k), NO_ITEM, np.int32)
        hits, gains, best_gains = np.zeros((3, *lists.shape))
        relevant_counts: list[int] = []
        for ask in self._walk.asks():
            if wanted := self._wanted(ask):
                row, best = len(relevant_counts), sorted(wanted.values(), reverse=True)[: self.k]
                listed = list_for(recommender, ask, ListQuery(self.k, rank_by=rank_by)).tolist()
                lists[row, : len(listed)], best_gains[row, : len(best)] = listed, best
                hits[row, : len(listed)] = [item in wanted for item in listed]
                gains[row, : len(listed)] = [wanted.get(item, 0) for item in listed]
                relevant_counts.append(len(wanted))
        terms = list_metrics(hits, np.array(relevant_counts), gains, best_gains)
        users, count = self._asking_users, self.train.user_count
        samples = {name: Sample.of(terms[name], users, count) for name in terms}
        return Scored(scored.samples | samples, lists)

    @cached_property
    def list_users(self) -> Ints:
        return np.unique(self._asking_users)

    @cached_property
    def for_ranker(self) -> HeldOut:
        return self

    @cached_property
    def _asking_users(self) -> Ints:
        return np.array([ask.user for ask in self._walk.asks() if self._wanted(ask)], np.int32)

    def _wanted(self, ask: Ask) -> dict[int, float]:
        """The gains of the relevant items that were new to the user."""
        rows, rated = ask.wanted, is_rating(ask.wanted.kinds)
        is_relevant = np.where(
            rated, rows.values >= self.liking.threshold, shows_interest(rows.kinds)
        )
        gains = np.where(rated, self.liking.gains(rows.values), 1)
        seen = set(ask.history.items.tolist())
        pairs = zip(rows.items[is_relevant].tolist(), gains[is_relevant].tolist(), strict=True)
        return {item: gain for item, gain in pairs if item not in seen}
