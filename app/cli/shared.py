"""What the commands have in common."""

import asyncio
import inspect
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any

from rich.console import Console
from rich.progress import Progress as Bar
from typer import Option

from app.data.aliases import Progress
from app.data.feedback import EventType
from app.files.options import HELP, DateOrder
from app.settings import Settings
from app.store.database import Store
from app.store.migrate import migrate
from app.store.state import settle_scale


@dataclass(frozen=True)
class FileOptions:
    """The options of every command that reads a file."""

    columns: Annotated[str | None, Option(help=HELP["columns"])] = None
    header: Annotated[bool | None, Option("--header/--no-header", help=HELP["header"])] = None
    encoding: Annotated[str | None, Option(help=HELP["encoding"])] = None
    event_type: Annotated[EventType | None, Option(help=HELP["event_type"])] = None
    event_names: Annotated[str | None, Option(help=HELP["event_names"])] = None
    unrated: Annotated[float | None, Option(help=HELP["unrated"])] = None
    zones: Annotated[str | None, Option(help=HELP["zones"])] = None
    date_order: Annotated[DateOrder | None, Option(help=HELP["date_order"])] = None
    keep_ids: Annotated[bool, Option("--keep-ids", help=HELP["keep_ids"])] = False
    skip_invalid: Annotated[bool, Option("--skip-invalid", help=HELP["skip_invalid"])] = False


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offers each field of a dataclass argument as an option, so that commands can share them."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any]
    groups = {name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)}
    options = [parameter for name, parameter in declared.items() if name not in groups]
    for group in groups.values():
        options += inspect.signature(group).parameters.values()

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    )
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def say(message: str) -> None:
    """To standard error, which leaves standard output to results."""
    print(message, file=sys.stderr, flush=True)


def open_store(
    settings: Settings, *, create: bool = False, report: Callable[[str], None] = say
) -> Store:
    """Migrates the database, and says which it is. One that may create it stores the scale."""
    store = Store(settings.database_url)
    report(f"{'Created' if migrate(store, create=create) else 'Using'} {store.name}")
    if create:
        settle_scale(store, settings.declared_scale)
    return store


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only in a terminal, and gone when the block ends."""
    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def run_until_stopped[Result](work: Coroutine[Any, Any, Result]) -> Result | None:
    """None after Ctrl-C or SIGTERM, which cancel the work so that it can clean up."""

    async def run() -> Result | None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    return asyncio.run(run())
