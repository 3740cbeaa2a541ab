"""Users' histories, folded in and cached. Each read checks a revision, so none is stale."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import FIFOCache

from app.data.errors import Unavailable
from app.data.feedback import NO_HISTORY, History
from app.scoring.recommender import Profile, Recommender
from app.service import metrics
from app.service.access import Access, Grouper
from app.service.live import Live
from app.store.database import Store
from app.store.histories import read_histories
from app.store.users import Freshness, User, look_up

CACHE_BYTES = 128 * 2**20
_BYTES_A_USER, _BYTES_A_ROW = 4000, 30
_MOST_WAITING = 20_000_000
# More than this takes milliseconds, and so goes to a thread where it stalls no other request.
_QUICK_USERS, _QUICK_ROWS = 500, 15_000


class _Cached(NamedTuple):
    revision: int
    profile: Profile


class Profiles:
    def __init__(self, access: Access, live: Live) -> None:
        self._access = access
        self._live = live
        local = access.store.path is not None  # Postgres is never waited for on the event loop
        self._lookups = Grouper(access, _look_up, _MOST_WAITING, _QUICK_USERS if local else -1)
        self._reads = Grouper(access, _read, _MOST_WAITING, _QUICK_ROWS if local else -1)
        self._long_reads = Grouper(access, _read, _MOST_WAITING)
        self._cache: FIFOCache[str, _Cached] = FIFOCache(CACHE_BYTES, _size)
        self._erasures = 0

    async def of(self, user_ids: Sequence[str]) -> tuple[list[Profile], bool]:
        """A profile for each id, fit for `live.recommender` until the caller next awaits.

        The flag is true when the database is down, and cached or empty histories stand in.
        """
        try:
            fresh, users = await self._lookups.submit(user_ids, len(user_ids))
            self.forget_erased(fresh)
            if self._live.is_behind(fresh):
                await self._live.catch_up(fresh)
            return await self._current(user_ids, users), False
        except Unavailable:
            entries = map(self._cache.get, user_ids)
            return await self.fold([e.profile.history if e else NO_HISTORY for e in entries]), True

    async def fold(self, histories: list[History]) -> list[Profile]:
        while True:
            recommender, edition = self._live.recommender, self._live.edition
            if sum(len(history.items) + 100 for history in histories) <= _QUICK_ROWS:
                return _fold(recommender, histories)
            profiles = await asyncio.to_thread(_fold, recommender, histories)
            if edition == self._live.edition:
                return profiles

    def forget_erased(self, fresh: Freshness) -> None:
        """Otherwise an erased user would stay in memory, and be served during an outage."""
        if fresh.erasures > self._erasures:
            self._erasures = fresh.erasures
            self._cache = FIFOCache(CACHE_BYTES, _size)

    async def _current(self, user_ids: Sequence[str], users: dict[str, User]) -> list[Profile]:
        cache, recommender, edition = self._cache, self._live.recommender, self._live.edition
        found: dict[str, Profile] = {}
        histories: dict[str, History] = {}
        unread: dict[str, User] = {}
        for id in user_ids:
            if (user := users.get(id)) is None:
                continue
            if (entry := cache.get(id)) is None or entry.revision != user.revision:
                unread[id] = user
            elif entry.profile.stamp is recommender.stamp:
                found[id] = entry.profile
            else:
                histories[id] = entry.profile.history
        if found or histories:
            metrics.CACHE_HITS.inc(len(found) + len(histories))
        if unread:
            metrics.CACHE_MISSES.inc(len(unread))
            histories |= await self._histories(unread)
        if histories:
            for id, profile in zip(histories, await self.fold([*histories.values()]), strict=True):
                found[id] = profile
                if _size(entry := _Cached(users[id].revision, profile)) < CACHE_BYTES:
                    cache[id] = entry
        if edition != self._live.edition:  # a new model came in meanwhile
            return await self._current(user_ids, users)
        nobody = self._live.recommender.nobody
        return [found.get(id, nobody) for id in user_ids]

    async def _histories(self, users: dict[str, User]) -> dict[str, History]:
        rows = sum(user.row_count for user in users.values())
        reads = self._long_reads if rows > _QUICK_ROWS else self._reads
        histories = await reads.submit(users.values(), rows)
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


def _look_up(store: Store, groups: list[Sequence[str]]) -> list[tuple[Freshness, dict[str, User]]]:
    return [look_up(store, [id for ids in groups for id in ids])] * len(groups)


def _read(store: Store, groups: list[Iterable[User]]) -> list[dict[int, History]]:
    sizes = {user.key: user.row_count for users in groups for user in users}
    return [read_histories(store, sizes)] * len(groups)
