"""Who trains, and when: the lease, requests for a run, and how the last run went."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.data.errors import TrainingFailed, Unavailable
from app.store.bulk import Now
from app.store.database import Store
from app.store.tables import state, training

LEASE_MS = 10_000
RENEW_SECONDS = LEASE_MS / 4000


class Status(NamedTuple):
    """Columns of `state` and `training`, and the database's clock."""

    now: int
    changes: int
    erasures: int
    user_count: int
    item_count: int
    rating_count: int
    event_count: int
    active_version: int | None
    pinned: bool
    stage: str | None
    done: float | None
    lease_until: int
    worker_until: int
    import_until: int
    rest_until: int
    requested: int
    answered: int
    changes_seen: int
    rows_seen: int
    last_version: int
    runs: int
    failures: int
    last_duration: int
    last_error: str | None

    @property
    def rows(self) -> int:
        return self.rating_count + self.event_count

    @property
    def is_training(self) -> bool:
        return self.lease_until > self.now

    @property
    def is_requested(self) -> bool:
        return self.requested > self.answered


class Lease(NamedTuple):
    """`status` is from the moment it was taken, so the run sees every write that it counts."""

    holder: str
    status: Status
    asked: bool


_COLUMNS = dict(state.c.items()) | dict(training.c.items())
_STATUS = sa.select(Now(), *(_COLUMNS[name] for name in Status._fields[1:])).where(
    state.c.id == training.c.id
)
_FREE = {"holder": None, "lease_until": 0, "stage": None, "done": None}


def read_status(store: Store) -> Status:
    with store.read() as connection:
        return status_in(connection)


def status_in(connection: sa.Connection) -> Status:
    return Status(*connection.execute(_STATUS).one())


def request_run(store: Store) -> int:
    """Gives a ticket. A run has seen all earlier writes once `answered` reaches it."""
    with store.write() as connection:
        connection.execute(training.update().values(requested=training.c.requested + 1))
        return status_in(connection).requested


def take(store: Store, holder: str, seen: Status, *, asked: bool) -> Lease | None:
    """None if another process trains, or has finished a run since `seen`."""
    with store.write() as connection:
        status = status_in(connection)
        if status.is_training or status.runs != seen.runs:
            return None
        taken = {"holder": holder, "lease_until": Now() + LEASE_MS, "stage": "starting", "done": 0}
        connection.execute(training.update().values(taken))
    return Lease(holder, status, asked or status.is_requested)


def renew(store: Store, lease: Lease, stage: str, done: float) -> None:
    """Fails if another process has taken the run over."""
    with store.write() as connection:
        if status_in(connection).runs == lease.status.runs:  # else it has just been finished
            update_held(connection, lease, lease_until=Now() + LEASE_MS, stage=stage, done=done)


def release(store: Store, lease: Lease) -> None:
    """Gives up a run, which leaves its work for the next trainer."""
    with suppress(TrainingFailed), store.write() as connection:
        update_held(connection, lease, **_FREE)


def finish(connection: sa.Connection, lease: Lease, rest: float, error: str | None = None) -> None:
    """Ends a run. Automatic ones then pause for `rest` times as long as it took."""
    began = lease.status
    duration = status_in(connection).now - began.now
    update_held(
        connection,
        lease,
        **_FREE,
        answered=began.requested,
        changes_seen=began.changes_seen if error else began.changes,
        rows_seen=began.rows,
        rest_until=Now() + int(rest * max(duration, 1000)),
        runs=began.runs + 1,
        failures=began.failures + bool(error),
        last_duration=duration,
        last_error=error,
    )


def fail(store: Store, lease: Lease, rest: float, error: str) -> None:
    with suppress(TrainingFailed), store.write() as connection:
        finish(connection, lease, rest, error)


def update_held(connection: sa.Connection, lease: Lease, **values: Any) -> None:
    update = training.update().where(training.c.holder == lease.holder)
    if not connection.execute(update.values(values)).rowcount:
        raise TrainingFailed("This run stalled, and another process took the training over.")


def importing(store: Store) -> AbstractContextManager[None]:
    """Holds automatic retraining back, so that an import triggers one run and not many."""
    return _announcing(store, "import_until")


def working(store: Store) -> AbstractContextManager[None]:
    """Tells servers to leave training to this process."""
    return _announcing(store, "worker_until")


@contextmanager
def _announcing(store: Store, column: str) -> Iterator[None]:
    """Keeps a time ahead of the clock, so the claim lapses by itself if this process dies."""
    ended = threading.Event()

    def announce(until: Any) -> None:
        with suppress(Unavailable), store.write() as connection:
            connection.execute(training.update().values({column: until}))

    def keep_announcing() -> None:
        while not ended.wait(RENEW_SECONDS):
            announce(Now() + LEASE_MS)

    announce(Now() + LEASE_MS)
    thread = threading.Thread(target=keep_announcing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        announce(0)
