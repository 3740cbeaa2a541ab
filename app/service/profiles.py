"""Users' histories, folded in and cached. Each read checks a revision, so none is stale."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from app.data.errors import Unavailable
from app.data.feedback import NO_HISTORY, History
from app.scoring.recommender import Profile, Recommender
from app.service import metrics
from app.service.access import Access, Grouper
from app.service.live import Live
from app.store.database import Store
from app.store.histories import read_histories
from app.store.users import Freshness, User, look_up

CACHE_BYTES = 192 * 2**20
_BYTES_A_USER, _BYTES_A_ROW = 2000, 24
_MOST_WAITING_USERS = 200_000
# More rows than this are read and folded in a thread, so that they do not stall other requests.
_INLINE_ROWS = 2500


class _Cached(NamedTuple):
    revision: int
    profile: Profile


class Profiles:
    def __init__(self, access: Access, live: Live) -> None:
        self._access = access
        self._live = live
        self._lookups = Grouper(access, _look_up_together, _MOST_WAITING_USERS)
        self._reads = Grouper(access, _read_together, _MOST_WAITING_USERS)
        self._cache: LRUCache[str, _Cached] = LRUCache(CACHE_BYTES, _size)
        self._erasures = 0
        self._stranger = live.recommender.profile(NO_HISTORY)

    async def of(self, user_ids: Sequence[str]) -> tuple[list[Profile], bool]:
        """A profile for each id, fit for `live.recommender` until the caller next awaits.

        The flag is true when the database is down, and cached or empty profiles stand in.
        """
        degraded = False
        try:
            users = await self._refresh(user_ids)
            profiles = await self._fresh_profiles(user_ids, users)
        except Unavailable:
            degraded = True
            entries = map(self._cache.get, user_ids)
            profiles = [entry.profile if entry else self._stranger for entry in entries]
        if any(profile.stamp is not self._live.recommender.stamp for profile in profiles):
            profiles = await self.fold([profile.history for profile in profiles])
        return profiles, degraded

    async def fold(self, histories: list[History]) -> list[Profile]:
        while True:
            recommender = self._live.recommender
            if sum(len(history.items) + 10 for history in histories) <= _INLINE_ROWS:
                return _fold(recommender, histories)
            profiles = await asyncio.to_thread(_fold, recommender, histories)
            if recommender.ratings is self._live.recommender.ratings or self._live.version is None:
                return profiles

    def forget_erased(self, fresh: Freshness) -> None:
        """Otherwise an erased user would stay in memory, and be served during an outage."""
        if fresh.erasures > self._erasures:
            self._erasures = fresh.erasures
            self._cache = LRUCache(CACHE_BYTES, _size)

    async def _refresh(self, user_ids: Sequence[str]) -> dict[str, User]:
        if self._access.store.path and len(user_ids) < 100:  # quicker than a hop to a thread
            fresh, users = look_up(self._access.store, user_ids)
        else:
            fresh, users = await self._lookups.submit(user_ids, len(user_ids))
        self.forget_erased(fresh)
        if self._live.is_behind(fresh):
            await self._live.catch_up(fresh)
        return users

    async def _fresh_profiles(
        self, user_ids: Sequence[str], users: dict[str, User]
    ) -> list[Profile]:
        cache, recommender = self._cache, self._live.recommender
        if self._stranger.stamp is not recommender.stamp:
            self._stranger = recommender.profile(NO_HISTORY)
        found: dict[str, Profile] = {}
        histories: dict[str, History] = {}
        unread: dict[str, User] = {}
        for id in user_ids:
            if (user := users.get(id)) is None:
                found[id] = self._stranger
            elif (entry := cache.get(id)) is None or entry.revision != user.revision:
                unread[id] = user
            elif entry.profile.stamp is recommender.stamp:
                found[id] = entry.profile
            else:
                histories[id] = entry.profile.history
        if hits := sum(id in users for id in user_ids) - len(unread):
            metrics.CACHE_HITS.inc(hits)
        if unread:
            metrics.CACHE_MISSES.inc(len(unread))
            histories |= await self._read(unread)
        if histories:
            for id, profile in zip(histories, await self.fold([*histories.values()]), strict=True):
                found[id] = profile
                if _size(entry := _Cached(users[id].revision, profile)) < CACHE_BYTES:
                    cache[id] = entry
        return [found[id] for id in user_ids]

    async def _read(self, users: dict[str, User]) -> dict[str, History]:
        keys = [user.key for user in users.values()]
        if sum(user.row_count for user in users.values()) > _INLINE_ROWS:
            histories = await self._access.call(read_histories, keys)
        elif self._access.store.path:
            histories = read_histories(self._access.store, keys)
        else:
            histories = await self._reads.submit(keys, len(keys))
        return {id: histories.get(user.key, NO_HISTORY) for id, user in users.items()}


def _fold(recommender: Recommender, histories: list[History]) -> list[Profile]:
    def known(history: History) -> History:
        # A write since the lookup may name a newer item. It also outdates what is cached now.
        if history.items.max(initial=-1) < recommender.item_count:
            return history
        return history.select(history.items < recommender.item_count)

    return [recommender.profile(known(history)) for history in histories]


def _size(entry: _Cached) -> int:
    return _BYTES_A_USER + _BYTES_A_ROW * len(entry.profile.history.items)


def _look_up_together(
    store: Store, requests: list[Sequence[str]]
) -> list[tuple[Freshness, dict[str, User]]]:
    return [look_up(store, [id for ids in requests for id in ids])] * len(requests)


def _read_together(store: Store, requests: list[list[int]]) -> list[dict[int, History]]:
    return [read_histories(store, [key for keys in requests for key in keys])] * len(requests)
