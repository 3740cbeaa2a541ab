import asyncio
import threading

import pytest

from app.data.errors import Unavailable
from app.service import async_store
from app.service.async_store import AsyncStore, Batcher


def test_waiting_jobs_share_a_call_and_a_full_queue_refuses(store):
    calls, release = [], threading.Event()

    def double(_store, jobs):
        calls.append(jobs)
        release.wait()
        return [2 * job for job in jobs]

    async def run():
        batcher = Batcher(AsyncStore(store), double, max_waiting=3)
        first = batcher.submit(0)
        while not calls:
            await asyncio.sleep(0.001)
        rest = [batcher.submit(job) for job in (1, 2, 3)]
        release.set()
        with pytest.raises(Unavailable):
            batcher.submit(4)
        return await asyncio.gather(first, *rest)

    assert (asyncio.run(run()), calls) == ([0, 2, 4, 6], [[0], [1, 2, 3]])


def test_a_small_batch_that_formed_during_a_call_waits_for_more(store, monkeypatch):
    monkeypatch.setattr(async_store, "_PAUSE_SECONDS", 0.5)
    calls, release = [], threading.Event()

    def work(_store, jobs):
        calls.append(jobs)
        release.wait()
        return jobs

    async def run():
        batcher = Batcher(AsyncStore(store), work, 9, worth_a_call=2)
        first = batcher.submit(0)
        while not calls:
            await asyncio.sleep(0.001)
        second = batcher.submit(1)
        release.set()
        await first
        await asyncio.gather(second, batcher.submit(2))

    asyncio.run(run())
    assert calls == [[0], [1, 2]]


def test_a_call_waits_for_jobs_that_keep_coming_but_not_for_ever(store):
    calls = []

    async def run():
        batcher = Batcher(AsyncStore(store), lambda _, jobs: calls.append(jobs) or jobs, 1000)
        results = []
        for job in range(200):
            results.append(batcher.submit(job))
            await asyncio.sleep(0)
        return await asyncio.gather(*results)

    assert asyncio.run(run()) == [*range(200)]
    assert async_store._FULL_BATCH <= len(calls[0]) < 100
