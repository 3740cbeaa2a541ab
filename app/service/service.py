"""The parts of a running server, and the background work that keeps them current."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from app.data.errors import Unavailable
from app.service.access import Access
from app.service.freshness import Freshness
from app.service.ingest import Ingest
from app.service.serving import Serving
from app.service.trainer import Trainer
from app.settings import Settings
from app.store import feedback, versions
from app.store.database import Store
from app.store.users import look_up

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 3.0
_START_SECONDS = 60
_EXPIRY_SECONDS = 600


class Service:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(store)
        self.freshness = Freshness(self.access)
        self.serving = Serving(self.freshness)
        self.ingest = Ingest(self.access)
        self.is_read_only = False
        self.trainer = Trainer(self.access, settings)
        self.started = asyncio.Event()
        self._probe = ThreadPoolExecutor(1, "probe")
        self._scrubbed_erasures = 0
        self._expire_after = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        steps = self._check_database, self._follow, self._tidy, self._train
        tasks = [asyncio.create_task(_repeat(step)) for step in steps]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def wait_until_started(self) -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.started.wait()
        except TimeoutError:
            raise Unavailable("The model is still loading. Try again shortly.") from None

    async def refresh(self) -> int | None:
        """Brings this process level with the database. Gives the version that it then serves."""
        await self.ingest.refresh_scale()
        return await self.freshness.refresh()

    async def _follow(self) -> None:
        await self.refresh()
        if not self.started.is_set():
            gc.freeze()  # what is loaded by now stays, so no collection need look at it
            self.started.set()
            log.info("Ready")

    async def _train(self) -> None:
        await self.trainer.keep_training()

    async def _check_database(self) -> None:
        probe = asyncio.wrap_future(self._probe.submit(_probe, self.access.store))
        if not (await asyncio.wait([probe], timeout=_SILENCE_SECONDS))[0]:
            self._went_down("The database does not answer. Check it, then try again.")
        try:
            self.is_read_only = await probe
        except Unavailable as error:
            self._went_down(error.detail)
        else:
            if self.access.outage:
                log.info("The database is back")
            self.access.outage = None

    def _went_down(self, reason: str) -> None:
        if not self.access.outage:
            log.error("%s", reason)
        self.access.went_down(reason)

    async def _tidy(self) -> None:
        """Finishes erasures that an export or a crash held up, and expires old versions."""
        fresh, _ = await self.access.call(look_up, [])
        if fresh.erasures != self._scrubbed_erasures and await self.access.call(feedback.scrub):
            self._scrubbed_erasures = fresh.erasures
        if time.monotonic() >= self._expire_after:
            self._expire_after = time.monotonic() + _EXPIRY_SECONDS
            await self.access.call(versions.expire)
        await asyncio.sleep(1)


def _probe(store: Store) -> bool:
    """Fails unless the database answers as requests need it to. True if it is read-only."""
    look_up(store, [])
    return store.is_read_only()


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            with suppress(Unavailable):  # logged once, when the outage began
                await step()
        except Exception:
            log.exception("Background work failed, and will be tried again")
            await asyncio.sleep(5)
        await asyncio.sleep(_POLL_SECONDS)
