"""Who trains, and when: the lease, requests for a run, and how the last run went."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.data.errors import TrainingFailed, Unavailable
from app.store.bulk import Now
from app.store.database import Store
from app.store.tables import claims, state, training

LEASE_MS = 10_000  # long beside a pause of the writers, and short beside a training
RENEW_SECONDS = LEASE_MS / 4000
# After a run, automatic ones rest this many times as long, so they use a tenth of the time at most.
REST_FACTOR = 9
# After failures in a row, they rest for each of these in turn.
FAILURE_RESTS_SECONDS = (10, 40, 160, 640, 3600)
TRAINER_DIED = (
    "The process that was training died, perhaps for lack of memory. "
    "It is tried again after a rest, or at once with POST /model/train."
)


class Status(NamedTuple):
    """Columns of `state` and `training`, and the database's clock. Times are in milliseconds.

    A request for a run takes the next ticket, `requested`. The run under way is `answering` the
    tickets up to then, and the last run `answered` its own. That run began with `changes_seen`
    changes and `rows_seen` rows.
    """

    now: int
    changes: int
    erasures: int
    user_count: int
    item_count: int
    rating_count: int
    event_count: int
    active_version: int | None
    pinned: bool
    holder: str | None
    stage: str | None
    done: float | None
    lease_until: int
    worker_until: int
    import_until: int
    rest_from: int
    rest_until: int
    requested: int
    answering: int
    answered: int
    changes_seen: int
    rows_seen: int
    last_version: int
    runs: int
    failures: int
    failures_in_a_row: int
    last_duration: int
    last_error: str | None

    @property
    def rows(self) -> int:
        return self.rating_count + self.event_count

    @property
    def is_training(self) -> bool:
        return self.holder is not None and self._is_current(self.lease_until)

    @property
    def has_lapsed(self) -> bool:
        """A run began, but its lease is no longer renewed."""
        return self.holder is not None and not self.is_training

    @property
    def is_importing(self) -> bool:
        return self._is_current(self.import_until)

    @property
    def has_worker(self) -> bool:
        return self._is_current(self.worker_until)

    @property
    def is_resting(self) -> bool:
        """A clock that is set back to before the rest began ends it."""
        return self.rest_from <= self.now < self.rest_until

    @property
    def is_requested(self) -> bool:
        return self.requested > self.answered

    def _is_current(self, until: int) -> bool:
        """A time too far ahead was written before the clock was set back, and not renewed since."""
        return self.now < until <= self.now + 2 * LEASE_MS


class Lease(NamedTuple):
    """The right to train. `status` is from before the run, so the run sees all that it counts."""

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
        if status.holder or status.runs != seen.runs:
            return None
        taken = {"holder": holder, "lease_until": Now() + LEASE_MS, "stage": "starting", "done": 0}
        connection.execute(training.update().values(**taken, answering=status.requested))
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


def finish(connection: sa.Connection, lease: Lease, seconds: float, *, rest: bool = True) -> None:
    """Ends a run that succeeded after this much work."""
    rest_seconds = REST_FACTOR * max(seconds, 1) if rest else 0
    outcome = {"changes_seen": lease.status.changes, "failures_in_a_row": 0, "last_error": None}
    _end(connection, lease, rest_seconds, last_duration=round(1000 * seconds), **outcome)


def fail(store: Store, lease: Lease, error: str) -> None:
    with suppress(TrainingFailed), store.write() as connection:
        _end_in_failure(connection, lease, error)


def fail_lapsed(store: Store, seen: Status) -> bool:
    """Records the failure of a run whose process died. False if it has changed since `seen`."""
    with store.write() as connection:
        status = status_in(connection)
        if status.holder is None or status.lease_until != seen.lease_until:
            return False
        _end_in_failure(connection, Lease(status.holder, status, asked=False), TRAINER_DIED)
    return True


def _end_in_failure(connection: sa.Connection, lease: Lease, error: str) -> None:
    in_a_row = lease.status.failures_in_a_row + 1
    rest_seconds = FAILURE_RESTS_SECONDS[:in_a_row][-1]
    counts = {"failures": lease.status.failures + 1, "failures_in_a_row": in_a_row}
    _end(connection, lease, rest_seconds, last_error=error, **counts)


def _end(connection: sa.Connection, lease: Lease, rest_seconds: float, **outcome: Any) -> None:
    update_held(
        connection,
        lease,
        **_FREE,
        answered=training.c.answering,
        rows_seen=lease.status.rows,
        rest_from=Now(),
        rest_until=Now() + round(1000 * rest_seconds),
        runs=lease.status.runs + 1,
        **outcome,
    )


def update_held(connection: sa.Connection, lease: Lease, **values: Any) -> None:
    """Updates the `training` row, or fails if the lease has been lost."""
    update = training.update().where(training.c.holder == lease.holder)
    if not connection.execute(update.values(values)).rowcount:
        raise TrainingFailed("This run stalled, and another process took the training over.")


def importing(store: Store) -> AbstractContextManager[None]:
    """Holds automatic retraining back, so that an import triggers one run and not many."""
    return _claiming(store, "import_until")


def working(store: Store) -> AbstractContextManager[None]:
    """Tells servers to leave training to this process."""
    return _claiming(store, "worker_until")


@contextmanager
def _claiming(store: Store, column: str) -> Iterator[None]:
    """Keeps a time ahead of the clock, so the claim lapses by itself if this process dies."""
    holder, ended = uuid.uuid4().hex, threading.Event()
    outdated = ~claims.c.until.between(Now(), Now() + LEASE_MS)
    latest = sa.select(sa.func.coalesce(sa.func.max(claims.c.until), 0))
    latest = latest.where(claims.c.purpose == column)

    def set_claim(*, claimed: bool) -> None:
        with suppress(Unavailable), store.write() as connection:
            connection.execute(claims.delete().where((claims.c.holder == holder) | outdated))
            if claimed:
                claim = {"holder": holder, "purpose": column, "until": Now() + LEASE_MS}
                connection.execute(claims.insert().values(claim))
            connection.execute(training.update().values({column: latest.scalar_subquery()}))

    def keep_claiming() -> None:
        while not ended.wait(RENEW_SECONDS):
            set_claim(claimed=True)

    set_claim(claimed=True)
    thread = threading.Thread(target=keep_claiming, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        set_claim(claimed=False)
