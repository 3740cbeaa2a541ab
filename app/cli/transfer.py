"""The commands `import` and `export`."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from typer import Argument, Option

from app.cli.list_options import ListOptions
from app.cli.shared import FileOptions, open_store, progress_bar, say, with_option_groups
from app.data.errors import InvalidInput
from app.data.fields import counted
from app.files.options import HELP, STANDARD_STREAM, ExportFormat, FileKind, ReadOptions, Summary
from app.files.roles import base_of
from app.service.child import yield_to_requests
from app.service.list_export import ListExport
from app.service.transfer import Export, export_file, export_to, import_file, scale_in_force
from app.settings import load_settings
from app.store.database import Store

_FORMATS: dict[str, ExportFormat] = {"csv": "csv", "jsonl": "jsonl", "ndjson": "jsonl"}

_KIND = Option("--kind", help="What the file holds.")


@with_option_groups
def import_(
    file: Annotated[
        Path, Argument(help="Text, JSON, Parquet or its folder; - for standard input.")
    ],
    reading: FileOptions,
    kind: Annotated[FileKind, _KIND] = "ratings",
    properties: Annotated[str | None, Option(help=HELP["properties"])] = None,
    statuses: Annotated[str | None, Option(help=HELP["statuses"])] = None,
    dry_run: Annotated[bool, Option("--dry-run", help=HELP["dry_run"])] = False,
) -> None:
    settings, options = (
        load_settings(),
        ReadOptions(
            kind, properties=properties, statuses=statuses, dry_run=dry_run, **asdict(reading)
        ),
    )
    if file != STANDARD_STREAM and not file.exists():  # before a database is made for it
        raise InvalidInput(f"There is no file {file}.")
    store = Store(settings.database_url)
    beside_servers = store.may_be_in_use()
    if not dry_run:
        store = open_store(settings, create=True)
    scale = scale_in_force(store, settings.declared_scale)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the spooled copy is removed
    try:
        with progress_bar() as progress:
            summary = import_file(
                store, file, options, scale, progress=progress, beside_servers=beside_servers
            )
    except KeyboardInterrupt:
        say("Interrupted. Some rows may be stored: run the same command again to finish.")
        raise
    store.close()
    print(*_describe(summary), sep="\n")


@with_option_groups
def export(
    file: Annotated[
        Path, Argument(help="A .csv or .jsonl file, or either with .gz; - for standard output.")
    ],
    lists: ListOptions,
    kind: Annotated[Literal[FileKind, "recommendations"], _KIND] = "ratings",
    format: Annotated[ExportFormat | None, Option(help="In place of the extension.")] = None,
) -> None:
    extension = file.name.lower().removesuffix(".gz").rpartition(".")[2]
    format = format or ("csv" if file == STANDARD_STREAM else _FORMATS.get(extension))
    if format is None:
        raise InvalidInput(f"Name the file .csv or .jsonl, or give --format: {file}")
    settings = load_settings()
    if kind == "recommendations":
        what: Export = ListExport(lists.query(), settings.threads)
        yield_to_requests()
    elif lists == ListOptions():
        what = kind
    else:
        raise InvalidInput("Options for lists need --kind recommendations.")
    store = open_store(settings)
    if file == STANDARD_STREAM:
        count = export_to(store, what, format, sys.stdout.buffer)
    else:
        try:
            with _replacing(file) as draft, progress_bar() as progress:
                count = export_file(store, what, format, draft, progress)
        except OSError as error:
            raise InvalidInput(f"Cannot write {file}: {error.strerror}.") from None
    store.close()
    say(f"Exported {counted(count, 'list' if kind == 'recommendations' else kind[:-1])}.")


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole. A pipe or a device is used as it is."""
    if file.exists() and not file.is_file():
        yield file
        return
    target = file.resolve()
    with TemporaryDirectory(prefix=".predilect-", dir=target.parent) as folder:
        yield Path(folder, file.name)
        Path(folder, file.name).replace(target)


def _describe(summary: Summary) -> Iterator[str]:
    form = [summary.format, summary.encoding]
    if summary.header_line:
        form.append(f"header on line {summary.header_line}")
    yield f"Format:  {', '.join(filter(None, form))}"
    columns = [(base_of(role), name) for role, name in summary.columns.items()]
    roles = [f"{role} = {name}" for role, name in columns if role != "property"]
    yield f"Columns: {', '.join(roles)}"
    if summary.properties:
        types = [f"{name} ({type})" for name, type in summary.properties.items()]
        yield f"Properties: {', '.join(types)}"
    if summary.event_names:
        types = [f"{name} = {type}" for name, type in summary.event_names.items()]
        yield f"Events:  {', '.join(types)}"
    if summary.ignored_columns:
        yield f"Ignored: {', '.join(summary.ignored_columns)}"
    found = [counted(summary.received, "row"), counted(summary.items, "item")]
    if summary.kind != "items":
        found.insert(1, counted(summary.users, "user"))
    if summary.rating_range:
        found.append("ratings from {:g} to {:g}".format(*summary.rating_range))
    if summary.time_range:
        found.append("dated {} to {}".format(*summary.time_range))
    if summary.undated:
        found.append(f"{summary.undated:,} undated")
    if summary.unread_dates:
        found.append(f"{summary.unread_dates:,} with a date that cannot be read")
    if summary.withheld:
        found.append(f"{summary.withheld:,} unavailable, unpublished or expired")
    yield f"Found:   {', '.join(found)}"
    if summary.dry_run:
        yield from (f"  {json.dumps(row, ensure_ascii=False)}" for row in summary.preview)
    yield from (f"Invalid: {row.location}: {row.message}" for row in summary.problems)
    left_out = {
        "not rated" if summary.kind == "ratings" else "of dropped events": summary.dropped,
        "invalid": summary.invalid,
        "repeated in the file": summary.repeated,
        "deleted earlier"
        if summary.kind == "items"
        else "older than those stored": summary.outdated,
    }
    if any(left_out.values()):
        yield f"Skipped: {', '.join(f'{n:,} {why}' for why, n in left_out.items() if n)}"
    if summary.dry_run:
        ready = summary.valid - summary.repeated
        yield f"Dry run: {ready:,} {summary.kind} are ready to import. Nothing was stored."
    else:
        yield f"Stored {counted(summary.stored, summary.kind[:-1])}."
