"""Predictions and lists for ids: find the profiles, then ask the recommender."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.batch import ON_ARRIVAL, FeedbackRow, days_of, slots, to_seconds, winners
from app.data.feedback import History
from app.data.fields import now_ms
from app.data.items import Item
from app.lists.catalogue import Filters
from app.lists.query import Entry, Listing, ListQuery, entries_of, warnings_about
from app.lists.recommender import Basis, CartBasis, Recommender
from app.lists.search import best_matches, matching_tags
from app.ratings.scorer import UNKNOWN_ITEM, Estimates
from app.service import metrics
from app.service.freshness import Freshness, View, fold


class PredictedRatings(NamedTuple):
    estimates: Estimates | None
    bases: list[Basis]
    version: int | None
    degraded: bool


class Answer(NamedTuple):
    entries: list[Entry]
    warnings: list[str]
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
    ) -> tuple[Answer, bool]:
        """And whether the user has any feedback. `inline` counts, but is not stored."""
        view = await self._freshness.view([user_id or ""])
        recommender, [profile] = view.recommender, view.profiles
        known = len(profile.history.items) > 0
        if inline:
            stored = profile.history
            [profile] = await fold(recommender, [_with_inline(recommender, stored, inline)])
            profile.has_visit = known and _has_newer_rows(profile.history, stored)
        _count_answers(len(profile.history.items) > 0, 1)
        return _answer(view, recommender.recommend(profile, query), query), known

    async def similar(
        self, item_id: str, user_id: str | None, query: ListQuery
    ) -> tuple[Answer, bool]:
        """And whether the item is in the catalogue."""
        view = await self._freshness.view([user_id] if user_id else [])
        keys = _known_keys(view.recommender, [item_id])
        listing = view.recommender.similar(keys[0] if keys else UNKNOWN_ITEM, query, *view.profiles)
        return _answer(view, listing, query), bool(keys)

    async def bought_together(
        self, item_ids: Sequence[str], user_id: str | None, query: ListQuery
    ) -> tuple[Answer, CartBasis]:
        view = await self._freshness.view([user_id or ""])
        cart = np.array(_known_keys(view.recommender, item_ids), np.int32)
        listing, basis = view.recommender.bought_together(cart, query, view.profiles[0])
        return _answer(view, listing, query), basis

    async def search(
        self, text: str, filters: Filters, page: slice
    ) -> tuple[list[Item], int, list[str]]:
        """A page of the items that match, their count, and any warnings."""
        recommender = (await self._freshness.view()).recommender
        catalogue = recommender.catalogue
        keys = catalogue.search(filters)
        if text.strip():
            popularity = recommender.ranker.vectors.support
            keys = await asyncio.to_thread(best_matches, catalogue, text, keys, popularity)
        items = [catalogue.item(key) for key in keys[page].tolist()]
        return items, len(keys), warnings_about(ListQuery(filters=filters), catalogue)

    async def tags(self, text: str) -> list[tuple[str, int]]:
        """Those that hold the text, with their numbers of items, the commonest first."""
        index = (await self._freshness.view()).recommender.catalogue.index
        return await asyncio.to_thread(lambda: matching_tags(index.tag_counts(), text))


def _answer(view: View, listing: Listing, query: ListQuery) -> Answer:
    catalogue = view.recommender.catalogue
    entries, warnings = entries_of(listing, query, catalogue), warnings_about(query, catalogue)
    return Answer(entries, warnings, view.version, view.degraded)


def _known_keys(recommender: Recommender, item_ids: Sequence[str]) -> list[int]:
    keys = dict.fromkeys(map(recommender.key_of, item_ids))
    return [
        key for key in keys if key != UNKNOWN_ITEM and not recommender.catalogue.is_deleted(key)
    ]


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
