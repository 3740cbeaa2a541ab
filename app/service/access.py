"""Calling the store from the event loop: in threads, in groups, and never waiting for long."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, Generic, ParamSpec, TypeVar

from app.data.errors import Unavailable
from app.store.database import LOCK_WAIT_SECONDS, Store

Arguments = ParamSpec("Arguments")
Job = TypeVar("Job")
Result = TypeVar("Result")

_LONGEST_CALL_SECONDS = LOCK_WAIT_SECONDS + 10


class Access:
    """While the database is down, calls fail at once, and so do those that were waiting."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.outage: str | None = None
        self._waiting: set[asyncio.Timeout] = set()
        self._threads = ThreadPoolExecutor(8, "store")

    def went_down(self, reason: str) -> None:
        self.outage = reason
        while self._waiting:
            if not (timeout := self._waiting.pop()).expired():
                timeout.reschedule(0)

    async def call(
        self,
        query: Callable[Concatenate[Store, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        return await self.run(self._threads, lambda: query(self.store, *arguments, **options))

    async def run(self, threads: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
        if self.outage:
            raise Unavailable(self.outage)
        try:
            async with asyncio.timeout(_LONGEST_CALL_SECONDS) as timeout:
                self._waiting.add(timeout)
                return await asyncio.get_running_loop().run_in_executor(threads, work)
        except TimeoutError:
            raise Unavailable(self.outage or "The database is too slow. Try again.") from None
        finally:
            self._waiting.discard(timeout)


class Grouper(Generic[Job, Result]):
    """Jobs that arrive during one call to the store share the next commit or round trip.

    A group no larger than `most_inline` is worked on the event loop, sparing a hop to a thread.
    """

    def __init__(
        self,
        access: Access,
        work: Callable[[Store, list[Job]], Sequence[Result]],
        most_waiting: int,
        most_inline: int = -1,
    ) -> None:
        self._access = access
        self._work = work
        self._most_waiting = most_waiting
        self._most_inline = most_inline
        self._thread = ThreadPoolExecutor(1, "group")
        self._jobs: list[tuple[Job, asyncio.Future[Result]]] = []
        self._waiting = 0
        self._runner: asyncio.Task[None] | None = None

    def submit(self, job: Job, size: int = 1) -> Awaitable[Result]:
        if self._waiting + size > self._most_waiting:
            raise Unavailable("Too many requests are waiting for the database. Try again shortly.")
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._jobs.append((job, future))
        self._waiting += size
        self._runner = self._runner or asyncio.create_task(self._run())
        return future

    async def _run(self) -> None:
        while self._jobs:
            jobs, futures = zip(*self._jobs, strict=True)
            inline = self._waiting <= self._most_inline
            self._jobs, self._waiting = [], 0
            try:
                work = partial(self._work, self._access.store, list(jobs))
                results = work() if inline else await self._access.run(self._thread, work)
                for future, result in zip(futures, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
        self._runner = None
