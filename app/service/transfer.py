"""Importing files into the store, and exporting it."""

import gzip
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

from sqlalchemy.exc import DBAPIError

from app.data.aliases import Progress, quiet
from app.data.batch import Batch
from app.data.errors import Fix, InvalidInput, Unavailable
from app.data.feedback import DEFAULT_SCALE, RatingRange
from app.data.items import ItemUpdate
from app.files.options import ExportFormat, FileKind, ReadOptions, Summary
from app.files.writer import header, lines
from app.service.list_export import ListExport, export_lists
from app.store.database import Store
from app.store.feedback import write_feedback
from app.store.histories import export_feedback
from app.store.items import count_known, export_items, write_items
from app.store.lease import importing, read_status
from app.store.state import read_scale
from app.store.users import look_up
lazy from app.files.feedback import check_feedback, feedback_batches, sample_of_ids
lazy from app.files.items import check_items, item_batches
lazy from app.files.reader import reading  # so that a server never loads DuckDB

Export = FileKind | ListExport

# Writers take turns, so a chunk is sized to keep the others waiting for about this long.
_TURN_SECONDS = 0.25
_GAP_SECONDS = 0.002  # between chunks, for another writer to take the lock
_MIN_ROWS, _MAX_ROWS = 5000, 100_000
# Lists wait while their server indexes changed items, so those come in small chunks, no faster than
# a server takes them in. The times were measured on two cores, and rounded up.
_CHARACTERS_PER_CHUNK, _CHARACTERS_PER_ITEM = 200_000, 100
_INDEXING_SECONDS_PER_CHARACTER = 2.5e-7
# A chunk of feedback rewrites totals all over the catalogue, so it must be large beside that too.
_ITEMS_PER_ROW = 5
# Guesses: users are suspect if this share of them are items, and that much more than of the items.
_MIN_SWAPPED_SHARE, _SWAPPED_LEAD = 0.5, 0.05


def scale_in_force(store: Store, declared: RatingRange | None) -> RatingRange:
    """A dry run needs it too, and must work where there is no database."""
    if declared:
        return declared
    with suppress(Unavailable, DBAPIError):
        return read_scale(store) or DEFAULT_SCALE
    return DEFAULT_SCALE


def import_file(
    store: Store,
    path: Path,
    options: ReadOptions,
    scale: RatingRange,
    max_bytes: float = math.inf,
    scratch: str | None = None,
    progress: Progress = quiet,
    *,
    beside_servers: bool = True,
) -> Summary:
    """Checks the whole file, then commits it in chunks. For a dry run, the store need not exist."""
    progress("checking", 0)
    with reading(path, options, max_bytes, scratch) as file:
        summary, size = file.summary, _MAX_ROWS if options.dry_run else _MIN_ROWS
        summary.dry_run = options.dry_run
        if options.kind == "items":
            check_items(file)
        else:
            check_feedback(file, scale)
            if not any(file.source.table.names) and not options.columns:
                samples = sample_of_ids(file, "user"), sample_of_ids(file, "item")
                _check_for_a_swap(store, *samples, [*summary.columns])
        batches = item_batches if options.kind == "items" else feedback_batches
        chunks: Iterator[Batch | list[ItemUpdate]] = batches(file, lambda: size)
        if options.dry_run:
            deque(chunks, 0)  # counts the repeats
            return summary
        known_items: dict[str, int] = {}
        min_size = max(_MIN_ROWS, 0 if options.kind == "items" else summary.items // _ITEMS_PER_ROW)
        with importing(store), ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, chunks, None)
            while (chunk := coming.result()) is not None:
                coming = reader.submit(next, chunks, None)  # read while this one is written
                start = time.perf_counter()
                if isinstance(chunk, Batch):
                    stored = int(write_feedback(store, chunk, known_items).sum())
                else:
                    stored = _write_items(store, chunk, beside_servers)
                fitting = len(chunk) * _TURN_SECONDS / (time.perf_counter() - start)
                size = max(min_size, int(min(fitting, 2 * size, _MAX_ROWS)))
                summary.stored += stored
                summary.outdated += len(chunk) - stored
                progress("storing", (summary.stored + summary.outdated) / summary.valid)
                time.sleep(_GAP_SECONDS)
    return summary


def _check_for_a_swap(store: Store, users: list[str], items: list[str], roles: list[str]) -> None:
    """A file without a header may have its items first. Small numbers are ids of both, though."""
    with suppress(Unavailable, DBAPIError):  # for a dry run; a real one fails when it writes
        users_as_items, items_as_items = (
            count_known(store, ids) / max(len(ids), 1) for ids in (users, items)
        )
        if users_as_items < max(_MIN_SWAPPED_SHARE, items_as_items + _SWAPPED_LEAD):
            return
        if 2 * len(look_up(store, users)[1]) < len(users):
            orders = ["item", "user", *roles[2:]], roles
            swapped, as_read = (Fix("columns", [",".join(order)]) for order in orders)
            raise InvalidInput(
                "The file has no header, and its first column holds ids of the catalogue's items. "
                f"If the items come first, add {swapped}. If the users do, add {as_read}.",
                fixes=[Fix("columns", [*swapped.choices, *as_read.choices])],
            )


def _write_items(store: Store, updates: list[ItemUpdate], beside_servers: bool) -> int:
    stored = first = characters = 0
    for end, update in enumerate(updates, 1):
        characters += _CHARACTERS_PER_ITEM + len(update.get("description") or "")
        if characters >= _CHARACTERS_PER_CHUNK or end == len(updates):
            try:
                stored += len(write_items(store, updates[first:end]))
            except InvalidInput as error:  # a limit on properties, which only the store can check
                left_out = f"The items from {updates[first]['item_id']!r} on were not stored."
                raise InvalidInput(f"{error.detail} {left_out}") from None
            if beside_servers:
                time.sleep(characters * _INDEXING_SECONDS_PER_CHARACTER)
            first, characters = end, 0
    return stored


def export_to(
    store: Store, what: Export, format: ExportFormat, file: BinaryIO, progress: Progress = quiet
) -> int:
    """Gives the number of rows, or of users for lists."""
    count = 0
    for piece, rows in (
        export_lists(store, what, format, progress)
        if isinstance(what, ListExport)
        else _export_rows(store, what, format, progress)
    ):
        file.write(piece)
        count += rows
    file.flush()
    return count


def export_file(
    store: Store, what: Export, format: ExportFormat, path: Path, progress: Progress = quiet
) -> int:
    with gzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        return export_to(store, what, format, cast(BinaryIO, file), progress)


def _export_rows(
    store: Store, kind: FileKind, format: ExportFormat, progress: Progress
) -> Iterator[tuple[bytes, int]]:
    """Pieces of one consistent view of the store, each with its number of rows."""
    status, count = read_status(store), 0
    total = {"ratings": status.rating_count, "events": status.event_count}.get(
        kind, status.item_count
    )

    yield header(kind, format).encode(), 0
    for rows in (
        export_items(store) if kind == "items" else export_feedback(store, events=kind == "events")
    ):
        yield lines(kind, format, rows).encode(), len(rows)
        count += len(rows)
        progress("exporting", count / max(total, count))
