"""Kept versions of the model: publishing, loading, pinning and expiry."""

import hashlib
import itertools
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import sqlalchemy as sa

from app.data.errors import BadSnapshot, NotFound
from app.lists.snapshot import Snapshot
from app.store.database import Store
from app.store.lease import Lease, Status, finish, status_in, update_held
from app.store.tables import snapshot_chunks, state, training, versions
from app.training import gate
from app.training.details import Details

KEPT_VERSIONS = 10
# A version with this in its reason stays listed until someone pins or unpins.
PIN_RELEASED = " Its pin was released. DELETE /model/pin clears this notice."
_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
EXPIRY_MS = 7 * _DAY_MS  # which bounds how long an erased user's influence is kept
_CHUNK_BYTES = 2**20  # written in one turn of the writers' lock
_IN_MEMORY_BYTES = 2**26


class Version(NamedTuple):
    version: int
    created_at: int
    checksum: str
    details: str
    held_back: str | None
    unreadable: str | None


class VersionId(NamedTuple):
    """A database that was restored gives a lost version's number to another snapshot."""

    number: int
    checksum: str


def publish(
    store: Store,
    lease: Lease,
    snapshot: Snapshot,
    details: Details,
    seconds: float,
    held_back: str | None = None,
) -> int:
    """Stores a version, serves it unless it is `held_back` or another is pinned, and ends the run.

    Chunks go in first, between other writes. Nothing refers to them until the last transaction.
    """
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        snapshot.write(file)
        file.seek(0)
        with store.write() as connection:
            version = status_in(connection).last_version + 1
            unfinished = snapshot_chunks.delete().where(snapshot_chunks.c.version == version)
            update_held(connection, lease, stage="publishing", done=0)
            connection.execute(unfinished)
        checksum = hashlib.sha256()
        for position, data in enumerate(iter(lambda: file.read(_CHUNK_BYTES), b"")):
            checksum.update(data)
            with store.write() as connection:
                update_held(connection, lease, stage="publishing")
                chunk = {"version": version, "position": position, "data": data}
                connection.execute(snapshot_chunks.insert(), chunk)

    with store.write() as connection:
        update_held(connection, lease, last_version=version)
        finish(connection, lease, seconds)
        status = status_in(connection)
        live = _find(connection, status.active_version)
        if live is None or lease.asked or status.erasures != lease.status.erasures:
            held_back = None
        stored = details.model_dump_json()
        row = Version(version, status.now, checksum.hexdigest(), stored, held_back, None)
        connection.execute(versions.insert(), row._asdict())
        if not status.pinned and not held_back:
            connection.execute(state.update().values(active_version=version))
    expire(store)
    return version


def withdraw(store: Store, lease: Lease) -> None:
    """Ends a run that found no data. No model should outlive all that it learned from."""
    with store.write() as connection:
        finish(connection, lease, 0, rest=False)
        connection.execute(state.update().where(~state.c.pinned).values(active_version=None))


def load(store: Store, version: int) -> Snapshot:
    with store.read() as connection, SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        checksum = hashlib.sha256()
        chunks = sa.select(snapshot_chunks.c.data).where(snapshot_chunks.c.version == version)
        for position in itertools.count():
            data = connection.scalar(chunks.where(snapshot_chunks.c.position == position))
            if data is None:
                break
            checksum.update(data)
            file.write(data)
        if checksum.hexdigest() != _require(connection, version).checksum:
            raise BadSnapshot("Its stored snapshot is damaged.")
        file.seek(0)
        return Snapshot.read(file)


def list_versions(store: Store) -> list[Version]:
    """Newest first."""
    with store.read() as connection:
        return _all(connection)


def read_active(store: Store) -> VersionId | None:
    query = sa.select(versions.c.version, versions.c.checksum)
    with store.read() as connection:
        row = connection.execute(query.where(versions.c.version == state.c.active_version)).first()
    return VersionId(*row) if row else None


def pin(store: Store, version: int) -> None:
    with store.write() as connection:
        if reason := _require(connection, version).unreadable:
            raise BadSnapshot(f"Version {version} cannot be served. {reason}")
        connection.execute(state.update().values(active_version=version, pinned=True))
        _clear_pin_notice(connection)


def unpin(store: Store) -> None:
    with store.write() as connection:
        _serve_newest(connection, state.c.pinned)
        _clear_pin_notice(connection)
        if not status_in(connection).rows:
            connection.execute(state.update().values(active_version=None))


def reject(store: Store, version: int, reason: str) -> None:
    """Sets an unreadable version aside for the last good one, and makes a retraining due."""
    with store.write() as connection:
        status = status_in(connection)
        if status.pinned and status.active_version == version:
            reason += PIN_RELEASED
        has_no_reason = (versions.c.version == version) & versions.c.unreadable.is_(None)
        connection.execute(versions.update().where(has_no_reason).values(unreadable=reason))
        if _serve_newest(connection, state.c.active_version == version):
            connection.execute(state.update().values(changes=state.c.changes + 1))
            error = f"Version {version} was set aside. {reason}"
            connection.execute(training.update().values(last_error=error, rest_until=0))


def expire(store: Store) -> None:
    """Drops the versions that are not worth keeping. The active one always stays."""
    readable = sa.select(versions.c.version).where(versions.c.unreadable.is_(None))
    orphans = sa.select(snapshot_chunks.c.version, snapshot_chunks.c.position).where(
        snapshot_chunks.c.version.not_in(readable),
        snapshot_chunks.c.version <= sa.select(training.c.last_version).scalar_subquery(),
    )
    few_orphans = sa.tuple_(*snapshot_chunks.primary_key).in_(orphans.limit(4))
    with store.write() as connection:
        status = status_in(connection)
        _lift_stale_holds(connection, status)
        stored = _all(connection)
        kept = worth_keeping(stored, status.now)
        kept |= {one.version for one in stored if PIN_RELEASED in (one.unreadable or "")}
        active = sa.select(state.c.active_version).scalar_subquery()
        is_dropped = versions.c.version.not_in(kept) & versions.c.version.is_distinct_from(active)
        connection.execute(versions.delete().where(is_dropped))
    while True:  # a few chunks at a time, so that other writes get their turn
        with store.write() as connection:
            if not connection.execute(snapshot_chunks.delete().where(few_orphans)).rowcount:
                return


def _lift_stale_holds(connection: sa.Connection, status: Status) -> None:
    """A live version that has grown stale gives way to the newest, whatever the gate said."""
    live = _find(connection, status.active_version)
    if live and not status.pinned and gate.is_stale(status.now - live.created_at):
        connection.execute(versions.update().values(held_back=None))
        _serve_newest(connection, sa.true())


def worth_keeping(newest_first: Sequence[Version], now: int) -> set[int]:
    """About `KEPT_VERSIONS` numbers, which let an operator go back an hour, a day or a week.

    They are the first sound version of each day, and of the last two hours that have one, and
    then the newest versions: at least two.
    """
    current = [kept for kept in newest_first if kept.created_at >= now - EXPIRY_MS]
    sound = [kept for kept in current if not (kept.held_back or kept.unreadable)]
    first_of_day = {kept.created_at // _DAY_MS: kept.version for kept in sound}
    first_of_hour = {kept.created_at // _HOUR_MS: kept.version for kept in sound}
    numbers = {*first_of_day.values(), *list(first_of_hour.values())[:2]}
    for place, kept in enumerate(current):
        if place < 2 or len(numbers) < KEPT_VERSIONS:
            numbers.add(kept.version)
    return numbers


def _clear_pin_notice(connection: sa.Connection) -> None:
    without_it = sa.func.replace(versions.c.unreadable, PIN_RELEASED, "")
    connection.execute(versions.update().values(unreadable=without_it))


def _all(connection: sa.Connection) -> list[Version]:
    rows = connection.execute(versions.select().order_by(versions.c.version.desc()))
    return [Version(*row) for row in rows]


def _serve_newest(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> bool:
    sound = versions.c.held_back.is_(None) & versions.c.unreadable.is_(None)
    newest = sa.select(sa.func.max(versions.c.version)).where(sound).scalar_subquery()
    update = state.update().where(condition).values(active_version=newest, pinned=False)
    return bool(connection.execute(update).rowcount)


def _find(connection: sa.Connection, version: int | None) -> Version | None:
    row = connection.execute(versions.select().where(versions.c.version == version)).first()
    return Version(*row) if row else None


def _require(connection: sa.Connection, version: int) -> Version:
    if found := _find(connection, version):
        return found
    raise NotFound(f"Version {version} is not kept. GET /model/versions lists those that are.")
