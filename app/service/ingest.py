"""Writing ratings, events and items. Concurrent requests share one commit."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise

from app.data.batch import Batch, FeedbackRow
from app.data.errors import InvalidInput, Problem, Unavailable
from app.data.feedback import DEFAULT_SCALE, Kind
from app.data.items import ItemUpdate
from app.service import metrics
from app.service.access import Access, Grouper
from app.store.database import Store
from app.store.feedback import write_feedback
from app.store.items import write_items
from app.store.scale import read_scale

MOST_QUEUED_ROWS = 200_000


class Ingest:
    def __init__(self, access: Access) -> None:
        self._access = access
        self.rating_scale = DEFAULT_SCALE
        self._commits = Grouper(access, _commit, MOST_QUEUED_ROWS)
        self._item_commits = Grouper(access, _commit_items, MOST_QUEUED_ROWS)

    async def write(self, rows: Sequence[FeedbackRow]) -> int:
        """Stores all rows or none. Gives how many won against any repeats."""
        stored = await self._commits.submit(rows, len(rows)) if rows else 0
        metrics.ROWS_WRITTEN.inc(stored)
        return stored

    async def write_items(self, updates: Sequence[ItemUpdate]) -> int:
        stored = await self._item_commits.submit(updates, len(updates))
        metrics.ROWS_WRITTEN.inc(stored)
        return stored

    async def refresh_scale(self) -> None:
        stored = await self._access.call(read_scale)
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


def _commit(store: Store, requests: list[Sequence[FeedbackRow]]) -> list[int]:
    stored = write_feedback(store, Batch.of(list(chain.from_iterable(requests)))).tolist()
    return [sum(stored[start:end]) for start, end in pairwise([0, *accumulate(map(len, requests))])]


def _commit_items(store: Store, requests: list[Sequence[ItemUpdate]]) -> list[int]:
    stored = write_items(store, list(chain.from_iterable(requests)))
    return [len(stored & {update["item_id"] for update in updates}) for updates in requests]
