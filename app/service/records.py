"""Ratings, events and items: writing, reading back, deleting, importing and exporting them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile

from app.data.batch import DAY_SECONDS, Batch, FeedbackRow
from app.data.errors import InvalidInput, NotFound, Problem, Unavailable
from app.data.feedback import DEFAULT_SCALE, Kind
from app.data.fields import now_ms
from app.data.items import Item, ItemUpdate
from app.files.options import ExportFormat, ReadOptions, Summary
from app.service import metrics
from app.service.async_store import AsyncStore, Batcher, for_all
from app.service.child import run_in_child
from app.service.transfer import Export, export_file, import_file
from app.store.database import Store
from app.store.feedback import Deletion, delete_feedback, write_feedback
from app.store.items import RatedItem, read_descriptions, read_items, write_items
from app.store.pages import Page, read_page
from app.store.removal import erase_users, expire_views, merge_users
from app.store.state import read_scale
from app.store.users import look_up

MAX_QUEUED_ROWS = 200_000
MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_QUEUED_REQUESTS, _MAX_QUEUED_PAGE_ROWS = 10_000, 20_000_000
_MAX_QUEUED_MERGES = 500  # which take several seconds
_MAX_INLINE_IDS, _MAX_INLINE_ROWS = 500, 5000  # each takes a few milliseconds
_FEW_ITEMS = 8  # a commit of fewer costs mostly what any commit does
_PIECE_BYTES = 2**18
_POLL_SECONDS = 0.02  # for more of an export to be written
# Expiry pauses for this many times as long as it has worked: after each step, and after each pass.
_STEP_PAUSE, _PASS_PAUSE = 3, 50
_MIN_PASS_PAUSE_SECONDS, _MAX_PASS_PAUSE_SECONDS = 2, 3600


class Records:
    """Concurrent writes share one commit. Files are handled in child processes."""

    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self.rating_scale = DEFAULT_SCALE
        self._commits = Batcher(store, _commit, MAX_QUEUED_ROWS)
        self._item_commits = Batcher(store, _commit_items, MAX_QUEUED_ROWS, worth_a_call=_FEW_ITEMS)
        self._deletions = Batcher(store, for_all(delete_feedback), _MAX_QUEUED_REQUESTS)
        self._erasures = Batcher(store, for_all(erase_users), _MAX_QUEUED_REQUESTS)
        self._merges = Batcher(store, merge_users, _MAX_QUEUED_MERGES)
        self._lookups = Batcher(store, for_all(look_up), _MAX_QUEUED_REQUESTS, _MAX_INLINE_IDS)
        self._item_reads = Batcher(store, read_items, _MAX_QUEUED_REQUESTS, _MAX_INLINE_IDS)
        self._pages = Batcher(store, _read_pages, _MAX_QUEUED_PAGE_ROWS, 3 * _MAX_INLINE_ROWS)
        # Each child needs memory and a core, so further transfers wait their turn.
        self._children = asyncio.Semaphore(2)

    async def write(self, rows: Sequence[FeedbackRow]) -> int:
        """Stores all rows or none. Gives how many won against any repeats."""
        stored = await self._commits.submit(rows, len(rows)) if rows else 0
        metrics.ROWS_WRITTEN.inc(stored)
        return stored

    async def write_items(self, updates: Sequence[ItemUpdate]) -> int:
        stored = await self._item_commits.submit(updates, len(updates))
        if isinstance(stored, InvalidInput):
            raise stored
        metrics.ROWS_WRITTEN.inc(stored)
        return stored

    async def feedback_page(
        self, user_id: str, kinds: Collection[Kind], n: int, offset: int
    ) -> Page:
        _, users = await self._lookups.submit(user_id)
        if (user := users.get(user_id)) is None:
            return Page([], 0)
        if user.row_count > _MAX_INLINE_ROWS:
            return await self._store.call(read_page, user.key, kinds, n, offset)
        return await self._pages.submit((user.key, kinds, n, offset), user.row_count)

    async def delete_feedback(self, user_id: str, item_id: str, kinds: Collection[Kind]) -> None:
        await self._deletions.submit(Deletion(user_id, item_id, kinds))

    async def erase_user(self, user_id: str) -> None:
        await self._erasures.submit(user_id)

    async def merge_user(self, user_id: str, visitor_id: str) -> int:
        return await self._merges.submit((user_id, visitor_id))

    async def expire_views(self, days: float) -> None:
        """One pass over all users, and the pause after it."""
        before_ms, began = round(max(now_ms() - 1000 * DAY_SECONDS * days, 0)), time.monotonic()
        next_user: int | None = 0
        while next_user is not None:
            step_began = time.monotonic()
            next_user = await self._store.call(expire_views, before_ms, next_user)
            await asyncio.sleep(_STEP_PAUSE * (time.monotonic() - step_began))
        pause = _PASS_PAUSE * (time.monotonic() - began)
        await asyncio.sleep(min(max(pause, _MIN_PASS_PAUSE_SECONDS), _MAX_PASS_PAUSE_SECONDS))

    async def item(self, item_id: str) -> RatedItem:
        found = await self._item_reads.submit(item_id)
        if found is None or found.item.deleted:
            raise NotFound("There is no such item. POST /items creates one.")
        return found

    async def with_descriptions(self, items: list[Item]) -> list[Item]:
        """Descriptions are too long to keep in memory, so an outage leaves them out."""
        with suppress(Unavailable):
            found = await self._store.call(read_descriptions, [item.key for item in items])
            return [item._replace(description=found.get(item.key)) for item in items]
        return items

    async def import_upload(self, path: Path, options: ReadOptions) -> Summary:
        """The folder that holds `path` is used as scratch space."""
        await self.refresh_scale()
        store = self._store.blocking
        arguments = store, path, options, self.rating_scale, MAX_UNPACKED_BYTES, str(path.parent)
        async with self._children:
            summary = await run_in_child(import_file, *arguments)
        metrics.ROWS_WRITTEN.inc(summary.stored)
        return summary

    async def export(self, what: Export, format: ExportFormat) -> AsyncGenerator[bytes]:
        """Follows a file as a child writes it, so a slow client keeps no transaction open.

        The first piece is empty, and says that the export is under way.
        """

        async def write(path: Path) -> None:
            async with self._children:
                await run_in_child(export_file, self._store.blocking, what, format, path)

        with NamedTemporaryFile(prefix="predilect-") as file:
            writing = asyncio.create_task(write(Path(file.name)))
            try:
                while not writing.done() and not Path(file.name).stat().st_size:
                    await asyncio.sleep(_POLL_SECONDS)
                if writing.done():
                    writing.result()
                yield b""
                while True:
                    was_done = writing.done()
                    if piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
                        yield piece
                    elif was_done:
                        writing.result()  # a failure must break the download off
                        return
                    else:
                        await asyncio.sleep(_POLL_SECONDS)
            finally:
                writing.cancel()

    async def refresh_scale(self) -> None:
        stored = await self._store.call(read_scale)
        self.rating_scale = stored or self.rating_scale

    async def check_scale(self, rows: Sequence[FeedbackRow], location: str) -> None:
        """`location` has a `{}` for the row's place, if the rows came as an array."""
        if not self._outside_scale(rows, location):
            return
        with suppress(Unavailable):  # another process may just have widened it
            await self.refresh_scale()
        if problems := self._outside_scale(rows, location):
            raise InvalidInput(
                f"Ratings must lie from {self.rating_scale}. If your scale is another, "
                "set PREDILECT_RATING_SCALE, as in PREDILECT_RATING_SCALE=0,10.",
                problems,
            )

    def _outside_scale(self, rows: Sequence[FeedbackRow], location: str) -> list[Problem]:
        lowest, highest = self.rating_scale
        return [
            Problem(f"{location.format(place)}.rating", f"{row.value:g} is outside the scale")
            for place, row in enumerate(rows)
            if row.kind is Kind.RATING and not lowest <= row.value <= highest
        ]


def _read_pages(store: Store, asked: list[tuple[int, Collection[Kind], int, int]]) -> list[Page]:
    return [read_page(store, *arguments) for arguments in asked]


def _commit(store: Store, requests: list[Sequence[FeedbackRow]]) -> list[int]:
    stored = write_feedback(store, Batch.of(list(chain.from_iterable(requests)))).tolist()
    return [sum(stored[start:end]) for start, end in pairwise([0, *accumulate(map(len, requests))])]


def _commit_items(store: Store, requests: list[Sequence[ItemUpdate]]) -> list[int | InvalidInput]:
    """A request past a limit on properties fails alone, not with those that share its commit."""
    try:
        stored = write_items(store, list(chain.from_iterable(requests)))
    except InvalidInput as error:
        if len(requests) == 1:
            return [error]
        return [result for updates in requests for result in _commit_items(store, [updates])]
    return [len(stored & {update["item_id"] for update in updates}) for updates in requests]
