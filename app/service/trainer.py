"""When to train, watching over a run, and the run itself. Only the lease's holder trains."""

import asyncio
import logging
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from app.data.aliases import Progress, quiet
from app.data.errors import (
    BadSnapshot,
    NoData,
    NotFound,
    PredilectError,
    TrainingFailed,
    Unavailable,
)
from app.data.fields import counted
from app.kernels.jit import limit_threads
from app.lists.snapshot import Snapshot
from app.service.async_store import AsyncStore
from app.service.child import run_in_child
from app.settings import Settings
from app.store import lease, versions
from app.store.database import Store
from app.store.histories import read_training_data
from app.store.items import count_characters
from app.store.lease import Lease, Status
from app.store.state import read_scale
from app.training.details import Details
from app.training.gate import is_stale
from app.training.memory import available_memory, rows_that_fit

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5
_WAIT_POLL_SECONDS = 0.05
_REPORT_SECONDS = 1.0  # between renewals of the lease, which also report the progress
# A lease must look lapsed this many checks in a row before its holder counts as dead, since a pause
# or a change of the clock looks the same at first.
_LAPSED_CHECKS = 4
# A guess. Once the data has grown by this factor, training does not wait out its cooldown.
_GROWTH = 1.5


@dataclass
class Outcome:
    version: int
    served: bool
    reason: str


def is_due(status: Status, *, automatic: bool) -> bool:
    if status.holder:
        return False
    if status.is_requested:
        return True
    return automatic and not status.is_importing and seconds_until_due(status) == 0


def seconds_until_due(status: Status) -> float | None:
    """Of the next automatic run. None while there is nothing for one to do."""
    has_nothing = not status.rows and status.active_version is None  # to learn, or to withdraw
    if has_nothing or status.changes == status.changes_seen:
        return None
    if status.is_resting and status.rows <= _GROWTH * status.rows_seen:
        return (status.rest_until - status.now) / 1000
    return 0


class Trainer:
    def __init__(self, store: AsyncStore, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._asked = asyncio.Event()
        self._renewing = ThreadPoolExecutor(1, "lease")  # never behind a queue of requests
        self._started_at = 0  # by the database's clock
        self._lapsed_checks = 0
        self._last_compared = 0  # the last version whose settings were compared with ours

    async def keep_training(self, *, as_worker: bool = False) -> None:
        """A server leaves all runs to a worker for as long as one is alive."""
        automatic = as_worker or self._settings.auto_train
        while True:
            self._asked.clear()
            with suppress(Unavailable):
                status = await self._read_status()
                if as_worker or not status.has_worker:
                    if automatic and await self._retrain_for_new_settings(status):
                        continue
                    if is_due(status, automatic=automatic):
                        await self._run(status)
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await self._asked.wait()

    async def request(self) -> int:
        """Asks whichever process trains for a run, and gives a ticket for `outcome`."""
        if not (await self._store.call(lease.read_status)).rows:
            raise NoData
        ticket = await self._store.call(lease.request_run)
        self._asked.set()
        return ticket

    async def train_now(self, progress: Progress) -> Outcome:
        """Trains here with these settings, after any run that is under way elsewhere."""
        while True:
            status = await self._read_status()
            if not status.holder and await self._run(status, progress, asked=True):
                return await self.outcome(0)
            progress("waiting for another trainer", 0)
            await asyncio.sleep(CHECK_SECONDS)

    async def outcome(self, ticket: int) -> Outcome:
        """Waits for the run that answers the ticket, wherever it runs."""
        while (status := await self._store.call(lease.read_status)).answered < ticket:
            await asyncio.sleep(_WAIT_POLL_SECONDS)
        if status.last_error:
            raise TrainingFailed(
                f"Training failed, and the model is as before. {status.last_error}"
            )
        if not status.rows_seen:
            raise NoData
        newest = (await self._store.call(versions.list_versions))[0]
        if newest.version <= (status.active_version or 0):
            return Outcome(newest.version, True, "It is the newest version.")
        pinned = f"Version {status.active_version} is pinned. DELETE /model/pin releases it."
        return Outcome(newest.version, False, newest.held_back or pinned)

    async def _read_status(self) -> Status:
        """Also records the failure of a run whose process died, since nobody else will."""
        status = await self._store.call(lease.read_status)
        self._started_at = self._started_at or status.now
        self._lapsed_checks = self._lapsed_checks + 1 if status.has_lapsed else 0
        has_died = self._lapsed_checks >= _LAPSED_CHECKS
        if has_died and await self._store.call(lease.fail_lapsed, status):
            log.error("Training failed. %s", lease.TRAINER_DIED)
            return await self._store.call(lease.read_status)
        return status

    async def _retrain_for_new_settings(self, status: Status) -> bool:
        """Replaces a version that an earlier process trained with other settings. True if it ran.

        So the latest process to start has the last word, and two never retrain in turn for ever.
        """
        died_lately = status.last_error == lease.TRAINER_DIED and status.is_resting
        if status.last_version == self._last_compared or status.holder or died_lately:
            return False
        kept = await self._store.call(versions.list_versions)
        newest = next((Details.read(one.details) for one in kept if not one.held_back), None)
        is_outdated = (
            newest is not None
            and newest.trainer_started_at < self._started_at
            and not newest.is_of(self._settings.model, self._settings.model_params)
        )
        if is_outdated:
            log.info("The model's settings have changed, so it is retrained")
            if not await self._run(status, asked=True):
                return False
        self._last_compared = status.last_version
        return is_outdated

    async def _run(self, seen: Status, progress: Progress = quiet, asked: bool = False) -> bool:
        """False if another process got the lease."""
        our_lease = await self._store.call(lease.take, uuid.uuid4().hex, seen, asked=asked)
        if our_lease is None:
            return False
        log.info("Training on %s", counted(our_lease.status.rows, "row"))
        try:
            version = await self._supervise(our_lease, progress)
            log.info("Trained version %d", version)
            with suppress(Unavailable):
                if reason := (await self._store.call(versions.list_versions))[0].held_back:
                    log.warning("Version %d is held back. %s", version, reason)
        except NoData:
            log.info("There is no data to train on")
        except PredilectError as error:
            log.error("Training failed. %s", error.detail)
            await self._store.call(lease.fail, our_lease, error.detail)
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await self._store.call(lease.release, our_lease)
            raise
        return True

    async def _supervise(self, our_lease: Lease, progress: Progress) -> int:
        """Renews the lease from here, where no long computation can delay it."""
        latest = "starting", 0.0

        def note(stage: str, done: float) -> None:
            nonlocal latest
            latest = stage, done
            progress(stage, done)

        arguments = self._store.blocking, our_lease, self._settings, self._started_at
        run = asyncio.ensure_future(run_in_child(train_and_publish, *arguments, progress=note))
        try:
            while not (await asyncio.wait([run], timeout=_REPORT_SECONDS))[0]:
                with suppress(Unavailable):
                    renew = partial(lease.renew, self._store.blocking, our_lease, *latest)
                    await self._store.run(self._renewing, renew)
            return run.result()
        finally:
            run.cancel()
            await asyncio.wait([run])


def train_and_publish(
    store: Store, our_lease: Lease, settings: Settings, trainer_started_at: int, progress: Progress
) -> int:
    """The job of the child process: from the database to a published version."""
    began, began_cpu = time.monotonic(), time.process_time()
    sizes = our_lease.status.user_count, our_lease.status.item_count, count_characters(store)
    max_rows = rows_that_fit(available_memory(), *sizes)
    with ThreadPoolExecutor(1) as thread:  # the database works while the models are imported
        # Sorting here spares the backtest a sorted copy of every row.
        reading = thread.submit(
            lambda: read_training_data(store, progress, max_rows).in_time_order()
        )
        from app.training.run import describe, train_and_score

        model = settings.rating_model()
        limit_threads(settings.threads)
        data = reading.result()
    if not len(data):
        versions.withdraw(store, our_lease)
        raise NoData
    trained = train_and_score(
        data, model, progress, read_scale(store), _to_compare(store, our_lease)
    )
    # While a process is suspended or starved, the clock runs on but its CPU time does not.
    seconds = min(time.monotonic() - began, time.process_time() - began_cpu)
    details = describe(data, trained)
    details.model, details.settings = settings.model, model.model_dump()
    details.given_settings, details.trainer_started_at = settings.model_params, trainer_started_at
    details.rows_left_out = max(our_lease.status.rows - max_rows, 0)
    details.training_seconds = round(time.monotonic() - began, 2)
    details.erasures = our_lease.status.erasures
    progress("publishing", 0)
    return versions.publish(store, our_lease, trained.snapshot, details, seconds, trained.objection)


def _to_compare(store: Store, our_lease: Lease) -> tuple[Snapshot, int] | None:
    """The live snapshot and its newest row's time, unless the gate must let this run through.

    It must if someone asked for the run, or if the live version still holds an erased user.
    """
    status = our_lease.status
    for kept in [] if our_lease.asked else versions.list_versions(store):
        if kept.version == status.active_version:
            details = Details.read(kept.details)
            if details.erasures == status.erasures and not is_stale(status.now - kept.created_at):
                with suppress(BadSnapshot, NotFound):
                    return versions.load(store, kept.version), details.newest_time
    return None
