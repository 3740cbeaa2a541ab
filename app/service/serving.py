"""Predictions and lists for ids: find the profiles, then ask the recommender."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.batch import ON_ARRIVAL, FeedbackRow, days_of, slots, to_seconds, winners
from app.data.feedback import History
from app.data.fields import now_ms
from app.data.items import Item
from app.lists.catalogue import Catalogue
from app.lists.recommender import Basis, Listing, ListQuery, Recommender
from app.ratings.scorer import UNKNOWN_ITEM, Estimates
from app.service import metrics
from app.service.freshness import Freshness, fold


class PredictedRatings(NamedTuple):
    estimates: Estimates | None
    bases: list[Basis]
    version: int | None
    degraded: bool


class Answer(NamedTuple):
    """`known` says whether the user has any feedback, or the item is in the catalogue."""

    listing: Listing
    catalogue: Catalogue  # whose keys the listing holds
    known: bool
    version: int | None
    degraded: bool


class Serving:
    def __init__(self, freshness: Freshness) -> None:
        self._freshness = freshness

    async def predict(
        self, user_ids: Sequence[str], item_ids: Sequence[str], times: Sequence[int]
    ) -> PredictedRatings:
        numbers: dict[str, int] = {}
        users = [numbers.setdefault(id, len(numbers)) for id in user_ids]
        recommender, version, profiles, degraded = await self._freshness.view(list(numbers))
        items = [recommender.key_of(id) for id in item_ids]
        bases = recommender.basis_of_each(profiles, users, items)
        pairs = np.array(users, np.int32), np.array(items, np.int32)
        seconds = to_seconds(np.array(times, np.int64))
        estimates = recommender.predict(profiles, *pairs, seconds) if users else None
        _count_answers(bases.count("personal"), len(bases))
        return PredictedRatings(estimates, bases, version, degraded)

    async def recommend(
        self, user_id: str | None, query: ListQuery, inline: Sequence[FeedbackRow] = ()
    ) -> Answer:
        """`inline` is a visitor's feedback, which counts as if written but is not stored."""
        recommender, version, [profile], degraded = await self._freshness.view([user_id or ""])
        known = len(profile.history.items) > 0
        if inline:
            stored = profile.history
            [profile] = await fold(recommender, [_with_inline(recommender, stored, inline)])
            profile.has_visit = known and _has_newer_rows(profile.history, stored)
        _count_answers(len(profile.history.items) > 0, 1)
        listing = recommender.recommend(profile, query)
        return Answer(listing, recommender.catalogue, known, version, degraded)

    async def similar(self, item_id: str, query: ListQuery) -> Answer:
        recommender, version, _, degraded = await self._freshness.view()
        catalogue, key = recommender.catalogue, recommender.key_of(item_id)
        known = key != UNKNOWN_ITEM and not catalogue.is_deleted(key)
        listing = recommender.similar(key if known else UNKNOWN_ITEM, query)
        return Answer(listing, catalogue, known, version, degraded)

    async def search(self, text: str, tags: Sequence[str], page: slice) -> tuple[list[Item], int]:
        """A page of the items with this text in their title and all these tags, and their count."""
        catalogue = (await self._freshness.view()).recommender.catalogue
        keys = await asyncio.to_thread(catalogue.with_title, text, catalogue.with_tags(tags))
        return [catalogue.item(key) for key in keys[page].tolist()], len(keys)


def _with_inline(
    recommender: Recommender, stored: History, inline: Sequence[FeedbackRow]
) -> History:
    """Settles repeats as a write would. Unknown items are left out."""
    rows = [row for row in inline if recommender.key_of(row.item_id) != UNKNOWN_ITEM]
    times, now = np.array([row.time for row in rows], np.int64), now_ms()
    # Rows of one second have no order, but what comes with the request follows all that is stored.
    arrival = max(now, 1000 * (int(stored.times.max(initial=0)) + 1))
    given = History.of(
        [recommender.key_of(row.item_id) for row in rows],
        [row.kind for row in rows],
        [row.value for row in rows],
        to_seconds(np.where(times == ON_ARRIVAL, arrival, np.minimum(times, now))),
    )
    both = History.joined([stored, given])
    row_slots = slots(np.zeros_like(both.items), both.kinds, both.items)
    days = days_of(both.kinds, 1000 * both.times.astype(np.int64))
    return both.select(winners(row_slots, days, np.concatenate([stored.times, times // 1000])))


def _has_newer_rows(history: History, stored: History) -> bool:
    newest = stored.times.max()
    if history.times.max() > newest:
        return True
    return bool(np.sum(history.times == newest) > np.sum(stored.times == newest))


def _count_answers(personal: int, total: int) -> None:
    if personal:
        metrics.PERSONAL_ANSWERS.inc(personal)
    if total > personal:
        metrics.FALLBACK_ANSWERS.inc(total - personal)
