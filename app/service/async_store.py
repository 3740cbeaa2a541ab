"""Calling the store from the event loop: in threads, in batches, and never waiting for long."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate

from app.data.errors import Unavailable
from app.store.database import LOCK_WAIT_SECONDS, Store
from app.store.users import look_up

log = logging.getLogger(__name__)

_MAX_CALL_SECONDS = LOCK_WAIT_SECONDS + 10
_MAX_PROBE_SECONDS = 3.0  # a database that is silent for longer counts as down
_FULL_BATCH = 64  # jobs. Further ones make a call hardly cheaper for each
_TURNS_PER_REQUEST = 4  # of the event loop, from a request's arrival until it submits its job
_PAUSE_SECONDS = 0.003  # a little over the gap between 500 writes a second


class AsyncStore:
    """While the database is down, calls fail at once, and so do those that were waiting."""

    def __init__(self, store: Store) -> None:
        self.blocking = store  # for code that runs in a thread
        self.outage: str | None = None
        self.is_read_only = False
        self._waiting: set[asyncio.Timeout] = set()
        self._threads = ThreadPoolExecutor(8, "store")
        self._probe_thread = ThreadPoolExecutor(1, "probe")

    async def probe(self) -> None:
        """Finds out whether the database is down, read-only or well."""
        probe = asyncio.wrap_future(self._probe_thread.submit(self._probe))
        answered, _ = await asyncio.wait([probe], timeout=_MAX_PROBE_SECONDS)
        if not answered:
            self._went_down("The database does not answer. Check it, then try again.")
        try:
            await probe
        except Unavailable as error:
            self._went_down(error.detail)
        else:
            if self.outage:
                log.info("The database is back")
            self.outage = None

    def _probe(self) -> None:
        look_up(self.blocking, [])
        self.is_read_only = self.blocking.is_read_only()

    def _went_down(self, reason: str) -> None:
        if not self.outage:
            log.error("%s", reason)
        self.outage = reason
        while self._waiting:
            if not (timeout := self._waiting.pop()).expired():
                timeout.reschedule(0)

    async def call[**Arguments, Result](
        self,
        query: Callable[Concatenate[Store, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        return await self.run(self._threads, lambda: query(self.blocking, *arguments, **options))

    async def run[Result](self, threads: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
        if self.outage:
            raise Unavailable(self.outage)
        try:
            async with asyncio.timeout(_MAX_CALL_SECONDS) as timeout:
                self._waiting.add(timeout)
                return await asyncio.get_running_loop().run_in_executor(threads, work)
        except TimeoutError:
            raise Unavailable(self.outage or "The database is too slow. Try again.") from None
        finally:
            self._waiting.discard(timeout)


class Batcher[Job, Result]:
    """Jobs that arrive during one call to the store share the next commit or round trip.

    `work` takes the jobs and gives a result for each. Both limits are sums of the jobs' sizes. A
    batch within `max_inline` runs on the event loop, which spares it the hop to a thread. A
    batch that formed during a call, and is smaller than `worth_a_call`, waits a little for more
    jobs. So a trickle from many clients leaves time for reads, and a lone client never waits.
    """

    def __init__(
        self,
        store: AsyncStore,
        work: Callable[[Store, list[Job]], Sequence[Result]],
        max_waiting: int,
        max_inline: int = -1,
        worth_a_call: int = 0,
    ) -> None:
        self._store = store
        self._work = work
        self._max_waiting, self._worth_a_call = max_waiting, worth_a_call
        # Only SQLite, which has a file, answers without a wait that would stall the event loop.
        self._max_inline = max_inline if store.blocking.file else -1
        self._thread = ThreadPoolExecutor(1, "batch")
        self._jobs: list[tuple[Job, asyncio.Future[Result]]] = []
        self._waiting = 0
        self._runner: asyncio.Task[None] | None = None

    def submit(self, job: Job, size: int = 1) -> Awaitable[Result]:
        if self._waiting + size > self._max_waiting:
            raise Unavailable("Too many requests are waiting for the database. Try again shortly.")
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._jobs.append((job, future))
        self._waiting += size
        self._runner = self._runner or asyncio.create_task(self._run())
        return future

    async def _run(self) -> None:
        while self._jobs:
            if self._waiting > self._max_inline:
                await self._gather()
            jobs, futures = zip(*self._jobs, strict=True)
            inline = self._waiting <= self._max_inline
            self._jobs, self._waiting = [], 0
            try:
                work = partial(self._work, self._store.blocking, list(jobs))
                results = work() if inline else await self._store.run(self._thread, work)
                for future, result in zip(futures, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            await self._wait_for_more()
        self._runner = None

    async def _gather(self) -> None:
        """Lets in the requests that have arrived already. On an idle server it takes no time."""
        seen = 0
        while seen < len(self._jobs) < _FULL_BATCH:
            seen = len(self._jobs)
            for _ in range(_TURNS_PER_REQUEST):
                await asyncio.sleep(0)

    async def _wait_for_more(self) -> None:
        """For as long as jobs keep coming, and are few."""
        seen = 0
        while seen < self._waiting < self._worth_a_call:
            seen = self._waiting
            await asyncio.sleep(_PAUSE_SECONDS)


def for_all[Job, Result](
    query: Callable[[Store, list[Job]], Result],
) -> Callable[[Store, list[Job]], list[Result]]:
    """A `Batcher`'s work, from a query whose one result answers every job."""
    return lambda store, jobs: [query(store, jobs)] * len(jobs)
