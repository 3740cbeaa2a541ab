"""Running a heavy job in a process of its own, which slows no request and contains its crashes."""

import asyncio
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from app.data.aliases import Progress, quiet
from app.data.errors import PredilectError
from app.service.process import collect_less_often

Result = TypeVar("Result")

START_METHOD = "spawn"  # threads and connections do not survive a fork
_NICENESS = 10  # so that requests get the CPU first


async def run_in_child(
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


def _main(outbox: Connection, job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    collect_less_often()
    os.nice(_NICENESS)
    with suppress(OSError):  # where memory runs out, Linux should end this process, not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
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
