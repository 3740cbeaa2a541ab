"""The one owner of what a server holds in memory, and of the rules that keep it current.

| Copy               | Is outdated when                       | Is renewed                    |
|--------------------|----------------------------------------|-------------------------------|
| The catalogue      | Its revision is not the database's     | Before the request is served  |
| A user's profile   | The user's revision or the model moved | Before the request is served  |
| Removed users      | Any were erased, merged or expired     | Afterwards, or at an outage   |
| The trend          | Feedback was written                   | Before the request is served  |
| The trend, whole   | Feedback was deleted                   | Before; if large, afterwards  |
| The model          | Another version is active              | In the background             |
| The fallback model | Anything was written                   | Before; if large, afterwards  |
| All of them        | The catalogue's checksum does not fit  | Before the request is served  |

A request keeps the recommender that it began with, so a swap in the middle needs no retry.
Work that grows with the catalogue runs in threads, and holds no lock that requests wait for.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from cachetools import FIFOCache

from app.data.errors import Unavailable
from app.data.feedback import NO_HISTORY, History
from app.data.items import CatalogueChanges, Item
from app.lists.catalogue import Catalogue
from app.lists.fallback import empty_snapshot
from app.lists.recommender import Profile, Recommender
from app.lists.signals.trend import Trend
from app.service import metrics
from app.service.async_store import AsyncStore, Batcher, for_all
from app.service.loading import Model, load_active, load_everything, with_fallback
from app.store import items, versions
from app.store.database import Store
from app.store.histories import read_histories
from app.store.recent import RecentRows, read_recent
from app.store.removal import read_removed
from app.store.users import Revisions, User, look_up
from app.store.versions import VersionId

log = logging.getLogger(__name__)

_MAX_WAITING_USERS = 20_000_000
# Each of these sizes takes a few milliseconds, which is as long as other requests should wait.
_MAX_INLINE_USERS = 500
_ITEMS_PER_STEP, _CHARACTERS_PER_ITEM = 300, 100
_MAX_ITEMS_FOR_FRESH_FALLBACK = 20_000
_TREND_RELOAD_SECONDS = 1.0  # so that a stream of deletions does not keep a core busy

CACHE_BYTES = 128 * 2**20
# About the size of a cached profile.
_BYTES_PER_USER, _BYTES_PER_ROW = 6000, 55
_MAX_WAITING_ROWS = 20_000_000
# More rows than this take milliseconds, and so go to a thread where they stall no other request.
_MAX_INLINE_ROWS = 15_000
_ROWS_PER_FOLD = 100  # folding a user in at all costs about as much as this many rows


class View(NamedTuple):
    """What one request is answered from. `degraded`: the database is down, so it may be stale."""

    recommender: Recommender
    version: int | None
    profiles: list[Profile]
    degraded: bool


@dataclass
class _TrendCopy:
    """The counters are the database's, as of the last read, which began at `read_at`."""

    trend: Trend
    revision: int = 0
    removals: int = 0
    changes: int = 0
    read_at: float = 0
    loaded_at: float = 0

    def has_lost_rows(self, revisions: Revisions) -> bool:
        """By a deletion, or because the database was restored."""
        return revisions.trend_removals != self.removals or revisions.changes < self.changes


class Freshness:
    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._lookups = Batcher(store, for_all(_look_up), _MAX_WAITING_USERS, _MAX_INLINE_USERS)
        self._profiles = ProfileCache(store)
        self._model = Model(Recommender(empty_snapshot(), Catalogue()))
        self._recent = Batcher(store, _read_recent, _MAX_WAITING_USERS, _MAX_INLINE_USERS)
        self._few_changes = Batcher(store, _read_few_changes, _MAX_WAITING_USERS, max_inline=1)
        self._trend = _TrendCopy(Trend())
        self._is_loaded = False
        self._removals_seen = self._removals_forgotten = 0

        # Held to change the catalogue, or to swap in a recommender that follows it.
        self._catalogue_lock = asyncio.Lock()
        self._version_lock = asyncio.Lock()
        self._trend_lock = asyncio.Lock()
        self._fallback_lock = asyncio.Lock()
        # When the latest update of each began. It serves all who were waiting by then.
        self._catalogue_read_at = self._fallback_read_at = 0.0
        self._catalogue_thread = ThreadPoolExecutor(1, "catalogue")
        self._fallback_thread = ThreadPoolExecutor(1, "fallback")
        # Loading kernels imports SciPy, which can deadlock if two threads do it at once.
        self._version_thread = ThreadPoolExecutor(1, "version")

    async def view(self, user_ids: Sequence[str] = ()) -> View:
        """Reflects every write that was acknowledged before the call, in any process."""
        with suppress(Unavailable):
            revisions, users = await self._lookups.submit(user_ids, len(user_ids))
            self._removals_seen = revisions.user_removals
            if revisions.catalogue_revision != self._catalogue.revision:
                await self._update_catalogue()
            if self._fallback_is_outdated(revisions) and self._fallback_cannot_wait(revisions):
                await self._update_fallback(revisions)
            if revisions.changes != self._trend.changes or self._trend.has_lost_rows(revisions):
                is_small = len(self._trend.trend) <= _MAX_INLINE_ROWS
                await self._update_trend(revisions, may_reload=is_small)
            model = self._model
            profiles = await self._profiles.current(model.recommender, user_ids, users)
            return View(model.recommender, _number(model.version), profiles, degraded=False)
        if self._removals_seen != self._removals_forgotten:
            self._forget(self._removals_seen, user_keys=None)
        model = self._model
        profiles = await self._profiles.last_known(model.recommender, user_ids)
        return View(model.recommender, _number(model.version), profiles, degraded=True)

    async def refresh(self) -> int | None:
        """Brings every copy up to date, and gives the version that is then served."""
        revisions, _ = await self._lookups.submit((), 0)
        self._removals_seen = revisions.user_removals
        if self._removals_seen != self._removals_forgotten:
            self._forget(*await self._store.call(read_removed, self._removals_forgotten))
        if not self._is_loaded or revisions.catalogue_revision != self._catalogue.revision:
            await self._update_catalogue()
        has_rested = time.monotonic() > self._trend.loaded_at + _TREND_RELOAD_SECONDS
        await self._update_trend(revisions, may_reload=has_rested)
        async with self._version_lock:
            while await self._store.call(versions.read_active) != self._model.version:
                load = partial(load_active, self._store.blocking, self._catalogue)
                await self._swap_in(partial(self._in_version_thread, load))
        if self._fallback_is_outdated(revisions):
            await self._update_fallback(revisions)
        return _number(self._model.version)

    @property
    def _catalogue(self) -> Catalogue:
        return self._model.recommender.catalogue

    def _forget(self, removals: int, user_keys: set[int] | None) -> None:
        """Otherwise a removed user would stay in memory, and be served during an outage."""
        self._profiles.forget(user_keys)
        self._removals_forgotten = removals

    async def _update_trend(self, revisions: Revisions, may_reload: bool) -> None:
        """Rows are added one by one, but taking any out means loading all again."""
        if may_reload and self._trend.has_lost_rows(revisions):
            asked_at = time.monotonic()
            async with self._trend_lock:
                if self._trend.loaded_at < asked_at:
                    load = partial(_load_trend, self._store.blocking)
                    copy = await self._store.run(self._catalogue_thread, load)
                    await self._catch_up(copy, revisions)
                    self._use_trend(copy)
        elif (revisions.revision, revisions.changes) != (self._trend.revision, self._trend.changes):
            await self._catch_up(self._trend, revisions)

    async def _catch_up(self, copy: _TrendCopy, revisions: Revisions) -> None:
        """Requests share a read. Whoever finds its rows overtaken by another read asks again."""
        asked_at = time.monotonic()
        while copy.read_at < asked_at:
            is_far_behind = revisions.changes - copy.changes > _MAX_INLINE_USERS
            size = _MAX_INLINE_USERS + 1 if is_far_behind else 1
            source, since, began, (revision, times, items) = await self._recent.submit(copy, size)
            if source is copy and since == copy.revision:
                copy.trend.add(times, items)
                copy.revision, copy.read_at = max(revision, since), began
                copy.changes = max(copy.changes, revisions.changes)

    def _use_trend(self, copy: _TrendCopy) -> None:
        self._trend, self._model.recommender.trend = copy, copy.trend

    async def _update_catalogue(self) -> None:
        asked_at = time.monotonic()
        async with self._catalogue_lock:
            if self._catalogue_read_at > asked_at:
                return
            began = time.monotonic()
            if not (self._is_loaded and await self._apply_changes()):
                trend = await self._in_version_thread(partial(_load_trend, self._store.blocking))
                self._model = await self._in_version_thread(
                    partial(load_everything, self._store.blocking)
                )
                self._use_trend(trend)
                self._profiles.forget()
                self._is_loaded = True
            self._catalogue_read_at = began

    async def _apply_changes(self) -> bool:
        """False if the database has lost writes that this copy holds, as after a failover."""
        recommender, catalogue = self._model.recommender, self._catalogue
        changes = await self._few_changes.submit(catalogue.revision)
        if changes is None:
            read = partial(items.changed_items, self._store.blocking, catalogue.revision)
            changes = await self._store.run(self._catalogue_thread, read)
        if not catalogue.leads_to(changes):
            log.warning("The database was restored or replaced, so everything is loaded again")
            return False
        if changes.items and changes.items[-1].key >= len(catalogue):
            await asyncio.to_thread(recommender.reserve, changes.items[-1].key + 1)
        for step, some in enumerate(_in_steps(changes.items)):
            if step:
                await asyncio.sleep(0)
            recommender.follow(catalogue.apply(some))
        catalogue.revision, catalogue.checksum = changes.revision, changes.checksum
        return True

    async def _swap_in(self, build: Callable[[], Awaitable[Model]]) -> None:
        """Builds a model while the catalogue goes on changing, then catches it up and serves it."""
        before, revision = self._model, self._catalogue.revision
        model = await build()
        async with self._catalogue_lock:
            catalogue = self._catalogue
            is_fallback = model.fallback_revision is not None
            if model.recommender.catalogue is not catalogue or (
                is_fallback and self._model is not before
            ):
                return  # a reload or a new version has overtaken it
            await asyncio.to_thread(model.recommender.reserve, len(catalogue))
            changed = catalogue.changed_since(revision)
            for start in range(0, len(changed), _ITEMS_PER_STEP):
                model.recommender.follow(changed[start : start + _ITEMS_PER_STEP])
                await asyncio.sleep(0)
            self._model = model
            self._use_trend(self._trend)

    def _fallback_is_outdated(self, revisions: Revisions) -> bool:
        model = self._model
        is_needed = model.version is None or (
            revisions.rating_count > 0 and not model.has_trained_ratings
        )
        return is_needed and revisions.revision != model.fallback_revision

    def _fallback_cannot_wait(self, revisions: Revisions) -> bool:
        """Only a small one is remade for each write. The very first rating also counts at once."""
        lacks_ratings = revisions.rating_count > 0 and self._model.recommender.ratings is None
        return lacks_ratings or len(self._catalogue) <= _MAX_ITEMS_FOR_FRESH_FALLBACK

    async def _update_fallback(self, revisions: Revisions) -> None:
        asked_at = time.monotonic()
        async with self._fallback_lock:
            if self._fallback_read_at < asked_at and self._fallback_is_outdated(revisions):
                began = time.monotonic()
                build = partial(with_fallback, self._store.blocking, self._model)
                await self._swap_in(partial(self._store.run, self._fallback_thread, build))
                self._fallback_read_at = began

    async def _in_version_thread[Loaded](self, load: Callable[[], Loaded]) -> Loaded:
        """With no time limit, since a first start compiles the kernels."""
        return await asyncio.get_running_loop().run_in_executor(self._version_thread, load)


def _in_steps(changed: list[Item]) -> Iterator[list[Item]]:
    sizes = np.cumsum([_CHARACTERS_PER_ITEM + len(item.description or "") for item in changed])
    steps = (sizes // (_ITEMS_PER_STEP * _CHARACTERS_PER_ITEM)).tolist()
    for _, pairs in groupby(zip(steps, changed, strict=True), itemgetter(0)):
        yield [item for _, item in pairs]


def _load_trend(store: Store) -> _TrendCopy:
    began, (revisions, _) = time.monotonic(), look_up(store, [])
    revision, times, keys = read_recent(store)
    counters = revision, revisions.trend_removals, revisions.changes
    return _TrendCopy(Trend(times, keys), *counters, loaded_at=began)


def _read_recent(
    store: Store, copies: list[_TrendCopy]
) -> list[tuple[_TrendCopy, int, float, RecentRows]]:
    newest, since, began = copies[-1], copies[-1].revision, time.monotonic()
    return [(newest, since, began, read_recent(store, since))] * len(copies)


def _read_few_changes(store: Store, revisions: list[int]) -> list[CatalogueChanges | None]:
    return [items.few_changed_items(store, revision) for revision in revisions]


def _number(version: VersionId | None) -> int | None:
    return version.number if version else None


def _look_up(store: Store, requests: list[Sequence[str]]) -> tuple[Revisions, dict[str, User]]:
    return look_up(store, [id for ids in requests for id in ids])


class _Cached(NamedTuple):
    user: User
    profile: Profile


class ProfileCache:
    """An entry is used only while the user's revision and the recommender's generation match it."""

    def __init__(self, store: AsyncStore) -> None:
        self._short_reads = Batcher(store, for_all(_read), _MAX_WAITING_ROWS, _MAX_INLINE_ROWS)
        self._long_reads = Batcher(store, for_all(_read), _MAX_WAITING_ROWS)
        self._entries: FIFOCache[str, _Cached] = FIFOCache(CACHE_BYTES, _size)
        self._forgettings = 0  # a read that one has overtaken keeps nothing, so brings nobody back

    def forget(self, user_keys: set[int] | None = None) -> None:
        """These users, or else all."""
        self._forgettings += 1
        if user_keys is None:
            self._entries = FIFOCache(CACHE_BYTES, _size)
            return
        for id in [id for id, entry in self._entries.items() if entry.user.key in user_keys]:
            del self._entries[id]

    async def current(
        self, recommender: Recommender, user_ids: Sequence[str], users: dict[str, User]
    ) -> list[Profile]:
        """A profile for each id. `users` has the ids that exist, with their present revisions."""
        entries, forgettings = self._entries, self._forgettings
        profiles: dict[str, Profile] = {}
        to_fold: dict[str, History] = {}
        to_read: dict[str, User] = {}
        for id in user_ids:
            if (user := users.get(id)) is None:
                continue
            entry = entries.get(id)
            if entry is None or entry.user.revision != user.revision:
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
                entry = _Cached(users[id], profile)
                if _size(entry) < CACHE_BYTES and forgettings == self._forgettings:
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


def _read(store: Store, requests: list[Iterable[User]]) -> dict[int, History]:
    row_counts = {user.key: user.row_count for users in requests for user in users}
    return read_histories(store, row_counts)
