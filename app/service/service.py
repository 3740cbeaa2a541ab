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
from app.service.ingest import Ingest
from app.service.live import Live, warm_up
from app.service.profiles import Profiles
from app.service.serving import Serving
from app.service.trainer import Trainer
from app.settings import Settings
from app.store import feedback, versions
from app.store.database import Store
from app.store.users import Freshness, look_up

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_SILENCE_SECONDS = 3.0
_START_SECONDS = 60
_EXPIRY_SECONDS = 600


class Service:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(store)
        self.live = Live(self.access, settings.rating_scale)
        self.profiles = Profiles(self.access, self.live)
        self.serving = Serving(self.live, self.profiles)
        self.ingest = Ingest(self.access, settings.rating_scale)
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

    async def refresh(self) -> Freshness:
        """Brings this process level with the database, the active version included."""
        while True:
            fresh, _ = await self.access.call(look_up, [])
            self.profiles.forget_erased(fresh)
            if fresh.active_version == self.live.version:
                return fresh
            await self.live.load(fresh.active_version)

    async def _follow(self) -> None:
        fresh = await self.refresh()
        if not self.started.is_set():
            await self.live.catch_up(fresh)
            await asyncio.to_thread(warm_up)
            gc.freeze()  # what is loaded by now stays, so no collection need look at it
            self.started.set()
            log.info("Ready")
        elif self.live.version is not None:
            await self.live.catch_up(fresh)

    async def _train(self) -> None:
        await self.trainer.keep_training()

    async def _check_database(self) -> None:
        probe = asyncio.wrap_future(self._probe.submit(look_up, self.access.store, []))
        if not (await asyncio.wait([probe], timeout=_SILENCE_SECONDS))[0]:
            self._went_down("The database does not answer. Check it, then try again.")
        try:
            await probe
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
        if fresh.erasures > self._scrubbed_erasures and await self.access.call(feedback.scrub):
            self._scrubbed_erasures = fresh.erasures
        if time.monotonic() >= self._expire_after:
            self._expire_after = time.monotonic() + _EXPIRY_SECONDS
            await self.access.call(versions.expire)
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
