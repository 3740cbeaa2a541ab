import asyncio
import threading

from app.data.errors import Unavailable
from app.service.access import Access, Grouper


def test_waiting_jobs_share_a_call_and_a_full_queue_refuses(store):
    calls, release = [], threading.Event()

    def double(_store, jobs):
        calls.append(jobs)
        release.wait()
        return [2 * job for job in jobs]

    async def run():
        grouper = Grouper(Access(store), double, most_waiting=3)
        first = asyncio.create_task(grouper.submit(0))
        while not calls:
            await asyncio.sleep(0.001)
        rest = [asyncio.create_task(grouper.submit(job)) for job in (1, 2, 3, 4)]
        await asyncio.sleep(0)
        release.set()
        return await asyncio.gather(first, *rest, return_exceptions=True)

    *results, refusal = asyncio.run(run())
    assert (results, calls) == ([0, 2, 4, 6], [[0], [1, 2, 3]])
    assert isinstance(refusal, Unavailable)
