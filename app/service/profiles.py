"""Users' histories, read from the store, folded in and cached."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import FIFOCache

from app.data.feedback import NO_HISTORY, History
from app.lists.recommender import Profile, Recommender
from app.service import metrics
from app.service.async_store import AsyncStore, Batcher
from app.store.database import Store
from app.store.histories import read_histories
from app.store.users import User

CACHE_BYTES = 128 * 2**20
# The measured size of a cached profile.
_BYTES_PER_USER, _BYTES_PER_ROW = 4000, 30
_MAX_WAITING_ROWS = 20_000_000
# More rows than this take milliseconds, and so go to a thread where they stall no other request.
_MAX_INLINE_ROWS = 15_000
_ROWS_PER_FOLD = 100  # folding a user in at all costs about as much as this many rows


class _Cached(NamedTuple):
    user_revision: int
    profile: Profile


class ProfileCache:
    """An entry is used only while the user's revision and the recommender's generation match it."""

    def __init__(self, store: AsyncStore) -> None:
        # Postgres is never waited for on the event loop.
        max_inline = _MAX_INLINE_ROWS if store.blocking.file else -1
        self._short_reads = Batcher(store, _read, _MAX_WAITING_ROWS, max_inline)
        self._long_reads = Batcher(store, _read, _MAX_WAITING_ROWS)
        self._entries: FIFOCache[str, _Cached] = FIFOCache(CACHE_BYTES, _size)

    def clear(self) -> None:
        """A read that is under way adds to the old entries, so it brings nobody back."""
        self._entries = FIFOCache(CACHE_BYTES, _size)

    async def current(
        self, recommender: Recommender, user_ids: Sequence[str], users: dict[str, User]
    ) -> list[Profile]:
        """A profile for each id. `users` has the ids that exist, with their present revisions."""
        entries = self._entries
        profiles: dict[str, Profile] = {}
        to_fold: dict[str, History] = {}
        to_read: dict[str, User] = {}
        for id in user_ids:
            if (user := users.get(id)) is None:
                continue
            entry = entries.get(id)
            if entry is None or entry.user_revision != user.revision:
                to_read[id] = user
            elif entry.profile.generation is not recommender.generation:
                to_fold[id] = entry.profile.history
            else:
                profiles[id] = entry.profile

        if hits := len(profiles) + len(to_fold):
            metrics.CACHE_HITS.inc(hits)
        if to_read:
            metrics.CACHE_MISSES.inc(len(to_read))
            to_fold |= await self._read_histories(to_read)
        if to_fold:
            folded = await fold(recommender, list(to_fold.values()))
            for id, profile in zip(to_fold, folded, strict=True):
                profiles[id] = profile
                entry = _Cached(users[id].revision, profile)
                if _size(entry) < CACHE_BYTES:
                    entries[id] = entry
        return [profiles.get(id, recommender.unknown_user) for id in user_ids]

    async def last_known(self, recommender: Recommender, user_ids: Sequence[str]) -> list[Profile]:
        """For when the database is down: from cached histories, or else from empty ones."""
        entries = map(self._entries.get, user_ids)
        histories = [entry.profile.history if entry else NO_HISTORY for entry in entries]
        return await fold(recommender, histories)

    async def _read_histories(self, users: dict[str, User]) -> dict[str, History]:
        rows = sum(user.row_count for user in users.values())
        reads = self._long_reads if rows > _MAX_INLINE_ROWS else self._short_reads
        histories = await reads.submit(users.values(), rows)
        return {id: histories.get(user.key, NO_HISTORY) for id, user in users.items()}


async def fold(recommender: Recommender, histories: list[History]) -> list[Profile]:
    def fold_all() -> list[Profile]:
        return [recommender.profile(history) for history in histories]

    rows = sum(len(history.items) + _ROWS_PER_FOLD for history in histories)
    return fold_all() if rows <= _MAX_INLINE_ROWS else await asyncio.to_thread(fold_all)


def _size(entry: _Cached) -> int:
    return _BYTES_PER_USER + _BYTES_PER_ROW * len(entry.profile.history.items)


def _read(store: Store, requests: list[Iterable[User]]) -> list[dict[int, History]]:
    row_counts = {user.key: user.row_count for users in requests for user in users}
    return [read_histories(store, row_counts)] * len(requests)
