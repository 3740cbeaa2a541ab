"""The parts of a running server, and the background work that keeps them current."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from app.data.errors import BadSnapshot, Unavailable
from app.service.async_store import AsyncStore
from app.service.freshness import Freshness
from app.service.metrics import read_model_metrics, render
from app.service.overview import Overview, VersionInfo, read_overview, read_versions
from app.service.process import stop_collecting_what_is_loaded
from app.service.records import Records
from app.service.results import ResultsCounter
from app.service.serving import Serving
from app.service.trainer import Trainer
from app.settings import Settings
from app.store import removal, versions
from app.store.database import connect
from app.store.users import look_up

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25  # between the rounds of each background step
_START_SECONDS = 60  # how long a request waits for a starting server
_EXPIRY_SECONDS = 600  # between looks for expired versions
_STILL_LOADING = "The model is still loading. Try again shortly."


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = AsyncStore(connect(settings.database_url))
        self._freshness = Freshness(self._store)
        self.serving = Serving(self._freshness)
        self.records = Records(self._store)
        self.results = ResultsCounter(self._store, settings.control_share)
        self.trainer = Trainer(self._store, settings)
        self.started = asyncio.Event()
        self._scrubbed_removals = 0
        self._expire_after = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        steps = [self._store.probe, self._follow, self._tidy, self.trainer.keep_training]
        steps += [self.results.keep_saving, self.results.tidy]
        if days := self.settings.keep_views_days:
            steps.append(partial(self.records.expire_views, days))
        tasks = [asyncio.create_task(_repeat(step)) for step in steps]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.results.stop()
            self._store.blocking.close()

    async def wait_until_started(self) -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.started.wait()
        except TimeoutError:
            raise Unavailable(_STILL_LOADING) from None

    def check_ready(self) -> None:
        if self._store.outage:
            raise Unavailable("The database is down. Reads are degraded, and writes are refused.")
        if self._store.is_read_only:
            raise Unavailable("The database is read-only. Reads go on, and writes are refused.")
        if not self.started.is_set():
            raise Unavailable(_STILL_LOADING)

    async def overview(self) -> Overview:
        await self.refresh()
        scale = self.records.rating_scale
        return await self._store.call(read_overview, scale, self.settings.auto_train)

    async def versions(self) -> list[VersionInfo]:
        return await self._store.call(read_versions)

    async def pin(self, version: int) -> None:
        await self._store.call(versions.pin, version)
        if await self.refresh() != version:
            raise BadSnapshot("That version could not be loaded. GET /model/versions says why.")

    async def unpin(self) -> None:
        await self._store.call(versions.unpin)
        await self.refresh()

    async def metrics(self) -> bytes:
        with suppress(Unavailable):
            return render(await self._store.call(read_model_metrics))
        return render([])

    async def refresh(self) -> int | None:
        """Brings this process level with the database. Gives the version that it then serves."""
        await self.records.refresh_scale()
        return await self._freshness.refresh()

    async def _follow(self) -> None:
        await self.refresh()
        if not self.started.is_set():
            await self.results.start()
            stop_collecting_what_is_loaded()
            self.started.set()
            log.info("Ready")

    async def _tidy(self) -> None:
        """Finishes erasures that an export or a crash held up, and expires old versions."""
        revisions, _ = await self._store.call(look_up, [])
        removals = revisions.user_removals
        if removals != self._scrubbed_removals and await self._store.call(removal.scrub):
            self._scrubbed_removals = removals
        if time.monotonic() >= self._expire_after:
            self._expire_after = time.monotonic() + _EXPIRY_SECONDS
            await self._store.call(versions.expire)
        await asyncio.sleep(1)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            with suppress(Unavailable):  # logged once, when the outage began
                await step()
        except Exception:
            log.exception("Background work failed, and will be tried again")
            await asyncio.sleep(5)
        await asyncio.sleep(_POLL_SECONDS)
