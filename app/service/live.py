"""This process's copy of the catalogue and the active model, kept level with the database."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from app.data.errors import BadSnapshot, NotFound
from app.data.feedback import History
from app.data.items import Item
from app.scoring.catalogue import Catalogue
from app.scoring.recommender import ListQuery, Recommender
from app.scoring.relevance import Ranker
from app.scoring.snapshot import Snapshot
from app.scoring.untrained import mean_ratings, popular_items
from app.service.access import Access
from app.store import items, versions
from app.store.users import Freshness

log = logging.getLogger(__name__)

_QUICK_SECONDS = 0.05


class Live:
    def __init__(self, access: Access, rating_scale: tuple[float, float]) -> None:
        self._access = access
        self._thread = ThreadPoolExecutor(1, "live")  # never behind writers that await their turn
        self._rating_scale = rating_scale
        self.catalogue = Catalogue()
        nothing = Snapshot(None, Ranker.by_popularity(np.zeros(0, np.float32)))
        self.recommender = Recommender(nothing, self.catalogue)
        self.version: int | None = None
        self._catalogue_revision = 0
        self._changing = asyncio.Lock()  # the catalogue, or the recommender that follows it
        self._loading = asyncio.Lock()
        # While stand-ins serve, the revision that they were made at, and when they may be remade.
        self._stand_in_revision: int | None = -1
        self._remake_after = 0.0

    @property
    def edition(self) -> tuple[int | None, int]:
        """A profile suits any recommender of the edition that it was made with."""
        ratings = self.recommender.ratings
        return self.version, len(ratings.prior_mean) if ratings else 0

    def is_behind(self, fresh: Freshness) -> bool:
        return fresh.catalogue_revision > self._catalogue_revision or self._needs_stand_in(fresh)

    async def catch_up(self, fresh: Freshness) -> None:
        """Takes in what must count on the next read. A new version can wait: see `load`."""
        async with self._changing:
            if fresh.catalogue_revision > self._catalogue_revision:
                read = partial(items.changed_items, self._access.store, self._catalogue_revision)
                changed = await self._access.run(self._thread, read)
                self.catalogue.apply(changed)
                self.recommender.follow(np.array([item.key for item in changed], np.int32))
                self._catalogue_revision = fresh.catalogue_revision
            if self._needs_stand_in(fresh):
                began = time.monotonic()
                self.recommender = await self._access.run(self._thread, self._stand_in)
                took = time.monotonic() - began
                self._stand_in_revision = fresh.revision
                slow = took > _QUICK_SECONDS and len(self.catalogue) > 10_000
                self._remake_after = began + 10 * took if slow and self.recommender.ratings else 0

    async def load(self, version: int | None) -> None:
        """Swaps a version in once it is read, verified and compiled. Requests go on meanwhile."""
        async with self._loading:
            if version == self.version:
                return
            if version is None:
                self.version, self._stand_in_revision, self._remake_after = None, -1, 0
                return
            try:
                snapshot = await asyncio.to_thread(versions.load, self._access.store, version)
            except (BadSnapshot, NotFound) as error:
                log.error("Version %d cannot be served. %s", version, error.detail)
                await self._access.call(versions.reject, version, error.detail)
                return
            await asyncio.to_thread(warm_up, snapshot)
            async with self._changing:
                self.recommender = await asyncio.to_thread(Recommender, snapshot, self.catalogue)
                self.version = version
                self._stand_in_revision = None if snapshot.ratings else -1
            log.info("Serving version %d", version)

    def _needs_stand_in(self, fresh: Freshness) -> bool:
        """Before the first version, and for ratings that came after a version trained on events."""
        return (
            self._stand_in_revision is not None
            and fresh.revision > self._stand_in_revision
            and (self.version is None or fresh.rating_count > 0)
            and time.monotonic() >= self._remake_after
        )

    def _stand_in(self) -> Recommender:
        totals = items.read_totals(self._access.store)
        ratings = mean_ratings(totals.rating_counts, totals.rating_sums, self._rating_scale)
        if self.version is not None:
            return Recommender(Snapshot(ratings, self.recommender.ranker), self.catalogue)
        ranker = popular_items(ratings, totals.rating_counts, totals.event_counts)
        return Recommender(Snapshot(ratings, ranker), self.catalogue)


def warm_up(snapshot: Snapshot | None = None) -> None:
    """Runs every kernel that serving needs, so that no request waits for the compiler."""
    if snapshot is None:
        counts = np.ones(3)
        ratings = mean_ratings(counts, counts, (0, 2))
        snapshot = Snapshot(ratings, popular_items(ratings, counts, counts))
    recommender = Recommender(snapshot, Catalogue(Item(key, str(key)) for key in range(3)))
    profile = recommender.profile(History.of([0], [0], [1], [1]))
    zero = np.zeros(1, np.int32)
    recommender.predict([profile], zero, zero, np.ones(1, np.uint32))
    for rank_by in ("relevance", "rating"):
        recommender.recommend(profile, ListQuery(rank_by=rank_by, explain=True))
        recommender.similar(0, ListQuery(rank_by=rank_by, explain=True))
