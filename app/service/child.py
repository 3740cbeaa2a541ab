"""Running heavy jobs in processes of their own, which slow no request and contain any crash."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from app.data.aliases import Progress, quiet
from app.data.errors import PredilectError
from app.service.process import collect_less_often

START_METHOD = "spawn"  # threads and connections do not survive a fork
_NICENESS = 10
# A pool's workers only compute, so they can share memory through a fork, where that is safe.
POOL_START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_shared: Any = None  # in a pool's worker


async def run_in_child[Result](
    job: Callable[..., Result], *arguments: Any, progress: Progress = quiet
) -> Result:
    """Gives `job(*arguments, progress)`, or raises its error. Cancelling kills the child."""
    context: Any = multiprocessing.get_context(START_METHOD)
    inbox, outbox = context.Pipe(duplex=False)
    child = context.Process(target=_main, args=(outbox, job, arguments), daemon=True)
    child.start()
    outbox.close()
    try:
        while True:
            kind, content = await asyncio.to_thread(inbox.recv)
            if kind == "error":
                raise content
            if kind == "result":
                result: Result = content
                return result
            progress(*content)
    except EOFError:
        await asyncio.to_thread(child.join)
        killed = child.exitcode == -signal.SIGKILL
        cause = "was killed, most likely for lack of memory" if killed else "crashed"
        raise PredilectError(f"The child process {cause} (exit code {child.exitcode}).") from None
    finally:
        child.kill()
        await asyncio.to_thread(child.join)


def map_in_processes[Shared, Task, Result](
    work: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task], processes: int
) -> Iterator[Result]:
    """`work(shared, task)` for each task, in order. Only a few tasks are in memory at a time."""
    if processes <= 1:
        yield from (work(shared, task) for task in tasks)
        return
    gc.freeze()  # or a worker's first collection would copy every object's page
    multiprocessing.current_process().daemon = False  # which may not have children
    context = multiprocessing.get_context(POOL_START_METHOD)
    with ProcessPoolExecutor(processes, context, _start_worker, (shared,)) as pool:
        waiting: deque[Future[Result]] = deque()
        for task in tasks:
            waiting.append(pool.submit(_work_on, work, task))
            if len(waiting) > 2 * processes:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def yield_to_requests() -> None:
    """Lowers this process's priority, so that a server on the machine gets the CPU first."""
    os.nice(_NICENESS)


def _start_worker(shared: object) -> None:
    global _shared
    _shared = shared
    _stay_in_the_background()


def _work_on[Task, Result](work: Callable[[Any, Task], Result], task: Task) -> Result:
    return work(_shared, task)


def _stay_in_the_background() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    collect_less_often()
    yield_to_requests()
    with suppress(OSError):  # where memory runs out, Linux should end this process, not the server
        Path("/proc/self/oom_score_adj").write_text("1000")


def _main(outbox: Connection, job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    _stay_in_the_background()
    try:
        result = job(*arguments, lambda *report: outbox.send(("progress", report)))
        outbox.send(("result", result))
    except PredilectError as error:
        outbox.send(("error", error))
    except MemoryError:
        outbox.send(("error", PredilectError("The child process ran out of memory.")))
    except Exception as error:
        traceback.print_exc()
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        outbox.send(("error", PredilectError(f"The child process failed: {cause}. See the log.")))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
