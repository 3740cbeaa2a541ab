"""What the commands have in common. Heavy imports wait until a command runs."""

import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from app.data.progress import Progress

if TYPE_CHECKING:
    from app.settings import Settings
    from app.store.database import Store

Result = TypeVar("Result")


def say(message: str) -> None:
    """To standard error, which leaves standard output to results."""
    print(message, file=sys.stderr, flush=True)


def open_store(
    settings: "Settings", *, create: bool = False, report: Callable[[str], None] = say
) -> "Store":
    """Migrates the database, and says which it is. One that may create it stores the scale."""
    from app.store.database import Store
    from app.store.migrate import migrate
    from app.store.scale import settle_scale

    store = Store(settings.database_url)
    report(f"{'Created' if migrate(store, create=create) else 'Using'} {store.name}")
    if create:
        settle_scale(store, settings.declared_scale)
    return store


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only in a terminal, and gone when the block ends."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def run_until_stopped(work: Coroutine[Any, Any, Result]) -> Result | None:
    """None after Ctrl-C or SIGTERM, which cancel the work so that it can clean up."""
    import asyncio
    import signal

    async def run() -> Result | None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    return asyncio.run(run())
