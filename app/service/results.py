"""Counting lists and their clicks in memory, and adding them to the database every few seconds."""

import asyncio
import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2s

from app.data.batch import DAY_SECONDS, FeedbackRow
from app.data.errors import Unavailable
from app.data.feedback import KIND_RULES, Kind, RatingRange
from app.results.groups import BUCKETS, CONTROL, GROUP_NAMES, TREATMENT, VISITORS, Cell, Comparison
from app.results.list_ids import make_list_id, read_list_id
from app.results.report import Results, report
from app.service import metrics
from app.service.async_store import AsyncStore
from app.store import results
from app.store.results import Tally
from app.store.users import digest

log = logging.getLogger(__name__)

MAX_PLACEMENTS = 50
OTHER_PLACEMENTS = "(other)"  # lists past the limit count here, so that no page breaks
LIVE_DAYS = 7  # for so long a list id counts, and a placement without lists keeps its place
_SAVE_SECONDS, _TIDY_SECONDS, _STOP_SECONDS = 2, 600, 4
_MAX_WAITING_CLICKS = 500_000
_COMPARISON_ENDED = "PREDILECT_CONTROL_SHARE is %g here, which ends the comparison at %g"


class ResultsCounter:
    """Every replica follows the stored comparison, which the latest server to start has set."""

    def __init__(self, store: AsyncStore, control_share: float) -> None:
        self._store = store
        self._share_to_set: float | None = control_share
        self._comparison = Comparison(0, 0, 0, 0, b"")
        self._first_treated_digest = self._comparison.first_treated_digest
        self._placements: set[str] = set()
        self._has_new_placement = False
        self._tally = Tally()
        self._unsaved = Tally()  # whose write may have failed, and is then tried again unchanged
        self._save_lock = asyncio.Lock()
        self._report_thread = ThreadPoolExecutor(1, "results")

    def cell_for(self, placement: str, user_id: str | None) -> Cell:
        if placement not in self._placements:
            if len(self._placements) < MAX_PLACEMENTS:
                self._placements.add(placement)
                self._has_new_placement = True
            else:
                placement = OTHER_PLACEMENTS
        group, bucket = VISITORS, 0
        if user_id is not None:
            user_digest = digest(user_id)
            group = CONTROL if user_digest < self._first_treated_digest else TREATMENT
            bucket = user_digest % BUCKETS
        return Cell(_today(), self._comparison.number, group, bucket, placement)

    def count_list(self, cell: Cell) -> str:
        """Gives the list's id."""
        self._tally.lists[cell] += 1
        return make_list_id(cell, self._comparison.secret)

    def count_clicks(self, named: Iterable[tuple[FeedbackRow, object]], scale: RatingRange) -> None:
        """From rows of feedback, each with the list id that it came with, however garbled."""
        clicks, first_day = self._tally.clicks, _today() - LIVE_DAYS
        for row, list_id in named:
            cell = read_list_id(list_id, self._comparison.secret)
            if cell is None or cell.day < first_day or not _is_positive(row, scale):
                continue
            if len(clicks) < _MAX_WAITING_CLICKS:
                identity = f"{list_id}\n{row.user_id}\n{row.item_id}\n{row.kind}".encode()
                hashed = blake2s(identity, digest_size=8).digest()
                clicks[int.from_bytes(hashed, signed=True)] = cell

    async def report(self, days: int) -> Results:
        with suppress(Unavailable):
            await self.save()
        store, first_day = self._store.blocking, _today() - days + 1
        return await self._store.run(
            self._report_thread, lambda: report(results.read_counts(store, first_day))
        )

    async def start(self) -> None:
        await self._follow_comparison()
        await self._read_placements()

    async def keep_saving(self) -> None:
        await asyncio.sleep(_SAVE_SECONDS)
        await self._follow_comparison()
        await self.save()
        if self._has_new_placement:
            await self._read_placements()

    async def tidy(self) -> None:
        while await self._store.call(results.expire_counts, _today(), LIVE_DAYS):
            await asyncio.sleep(0.1)
        await self._read_placements()
        await asyncio.sleep(_TIDY_SECONDS)

    async def save(self) -> None:
        async with self._save_lock:
            await self._save_unsaved()
            self._unsaved, self._tally = self._tally, Tally()
            await self._save_unsaved()

    async def stop(self) -> None:
        try:
            await asyncio.wait_for(self.save(), _STOP_SECONDS)
        except Unavailable, TimeoutError:
            log.error("The database did not take the latest counts of lists and clicks")

    async def _save_unsaved(self) -> None:
        if tally := self._unsaved:
            clicks = await self._store.call(results.add_tally, tally, _today())
            self._unsaved = Tally()
            for metric, counts in (metrics.LISTS, tally.lists), (metrics.CLICKS, clicks):
                for cell, count in counts.items():
                    metric.labels(cell.placement, GROUP_NAMES[cell.group] or "none").inc(count)

    async def _follow_comparison(self) -> None:
        if (share := self._share_to_set) is not None:
            with suppress(Unavailable):  # a server must also start on a read-only database
                earlier = await self._store.call(results.set_control_share, share)
                self._share_to_set = None
                if earlier not in (0, share):
                    log.warning(_COMPARISON_ENDED, share, earlier)
        self._comparison = await self._store.call(results.read_comparison)
        self._first_treated_digest = self._comparison.first_treated_digest

    async def _read_placements(self) -> None:
        """Takes in other replicas' placements, and frees the places of those out of use."""
        async with self._save_lock:
            stored = await self._store.call(results.read_placements, _today() - LIVE_DAYS)
            waiting = {cell.placement for cell in [*self._unsaved.lists, *self._tally.lists]}
            self._placements = (stored | waiting) - {OTHER_PLACEMENTS}
            self._has_new_placement = False


def _is_positive(row: FeedbackRow, scale: RatingRange) -> bool:
    if row.kind is Kind.RATING:
        return row.value >= (scale.lowest + scale.highest) / 2
    return KIND_RULES[row.kind].shows_interest


def _today() -> int:
    return int(time.time()) // DAY_SECONDS
