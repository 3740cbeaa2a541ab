"""Predictions and lists for ids: find the profiles, then ask the recommender."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.arrays import Longs
from app.data.batch import FeedbackRow, slots, to_seconds, winners
from app.data.feedback import History
from app.data.fields import now_ms
from app.scoring.ratings import UNKNOWN_ITEM, Estimates
from app.scoring.recommender import Basis, Listing, ListQuery, Profile
from app.service import metrics
from app.service.live import Live
from app.service.profiles import Profiles


class Predictions(NamedTuple):
    estimates: Estimates | None
    bases: list[Basis]
    version: int | None
    degraded: bool


class Answer(NamedTuple):
    """`known` says whether the user has any feedback, or the item is in the catalogue."""

    listing: Listing
    known: bool
    version: int | None
    degraded: bool


class Serving:
    def __init__(self, live: Live, profiles: Profiles) -> None:
        self._live = live
        self._profiles = profiles

    async def predict(
        self, user_ids: Sequence[str], item_ids: Sequence[str], times: Sequence[int]
    ) -> Predictions:
        numbers: dict[str, int] = {}
        users = [numbers.setdefault(id, len(numbers)) for id in user_ids]
        profiles, degraded = await self._profiles.of(list(numbers))
        recommender, keys = self._live.recommender, self._live.catalogue.keys
        items = [keys.get(id, UNKNOWN_ITEM) for id in item_ids]
        bases = recommender.bases(profiles, users, items)
        pairs = np.array(users, np.int32), np.array(items, np.int32)
        seconds = to_seconds(np.array(times, np.int64))
        estimates = recommender.predict(profiles, *pairs, seconds) if users else None
        _count_answers(bases.count("personal"), len(bases))
        return Predictions(estimates, bases, self._live.version, degraded)

    async def recommend(
        self, user_id: str | None, query: ListQuery, inline: Sequence[FeedbackRow] = ()
    ) -> Answer:
        """`inline` is a visitor's feedback, which counts as if written but is not stored."""
        [profile], degraded = await self._profiles.of([user_id or ""])
        known = len(profile.history.items) > 0
        if inline:
            profile = await self._with_inline(profile, inline)
        _count_answers(len(profile.history.items) > 0, 1)
        listing = self._live.recommender.recommend(profile, query)
        return Answer(listing, known, self._live.version, degraded)

    async def similar(self, item_id: str, query: ListQuery) -> Answer:
        _, degraded = await self._profiles.of([])
        key = self._live.catalogue.keys.get(item_id, UNKNOWN_ITEM)
        listing = self._live.recommender.similar(key, query)
        known = key != UNKNOWN_ITEM and not self._live.catalogue.is_deleted(key)
        return Answer(listing, known, self._live.version, degraded)

    async def search(self, text: str, tags: Sequence[str]) -> Longs:
        """The keys of the items with this text in their title, and all of these tags."""
        await self._profiles.of([])
        catalogue = self._live.catalogue
        return await asyncio.to_thread(catalogue.titled, text, catalogue.listed(tags))

    async def _with_inline(self, profile: Profile, inline: Sequence[FeedbackRow]) -> Profile:
        keys, stored = self._live.catalogue.keys, profile.history
        rows = [(keys[row.item_id], *row[2:]) for row in inline if row.item_id in keys]
        if not rows:
            return profile
        items, kinds, values, times = (np.array(column) for column in zip(*rows, strict=True))
        given = History.of(items, kinds, values, to_seconds(np.minimum(times, now_ms())))
        both = History.joined([stored, given])
        ranks = np.concatenate([stored.times, times // 1000])
        history = both.select(
            winners(slots(np.zeros_like(both.items), both.kinds, both.items), ranks)
        )
        return (await self._profiles.fold([history]))[0]


def _count_answers(personal: int, total: int) -> None:
    if personal:
        metrics.PERSONAL_ANSWERS.inc(personal)
    if total > personal:
        metrics.FALLBACK_ANSWERS.inc(total - personal)
