import numpy as np
import pytest
import sqlalchemy as sa

from app.data.errors import BadSnapshot, TrainingFailed
from app.scoring.relevance import Ranker
from app.scoring.snapshot import Snapshot
from app.store import lease, tables, versions


def take(store, holder="a"):
    return lease.take(store, holder, lease.read_status(store), asked=False)


def publish(store, held=None, *, items=3, held_back=None):
    snapshot = Snapshot(None, Ranker.by_popularity(np.arange(items, dtype=np.float32)))
    return versions.publish(store, held or take(store), snapshot, "{}", lambda _: held_back, 0)


def change(store, table, **values):
    with store.write() as connection:
        connection.execute(table.update().values(values))


def active(store):
    return lease.read_status(store).active_version


def kept(store):
    with store.read() as connection:
        chunked = set(connection.scalars(sa.select(tables.snapshot_chunks.c.version)))
    listed = [version.version for version in versions.list_versions(store)]
    assert chunked == set(listed)
    return listed


def test_a_snapshot_of_several_chunks_loads(store):
    version = publish(store, items=400_000)
    assert np.allclose(
        versions.load(store, version).ranker.vectors.base, np.linspace(0, 1, 400_000)
    )


def test_a_stalled_trainer_cannot_publish(store):
    stalled = take(store)
    assert take(store, "b") is None
    change(store, tables.training, lease_until=1)
    successor = take(store, "b")
    with pytest.raises(TrainingFailed, match="took the training over"):
        publish(store, stalled)
    assert publish(store, successor) == active(store) == 1


def test_a_run_is_not_repeated_by_one_who_looked_before_it(store):
    seen = lease.read_status(store)
    publish(store)
    assert lease.take(store, "b", seen, asked=False) is None


def test_the_gate_spares_the_first_version_and_replaces_a_stale_one(store):
    publish(store, held_back="worse")
    publish(store, held_back="worse")
    assert (active(store), kept(store)) == (1, [2, 1])
    change(store, tables.versions, created_at=0)
    publish(store, held_back="worse")
    assert (active(store), kept(store)) == (3, [3])


def test_a_held_back_version_replaces_one_that_expires(store):
    publish(store)
    publish(store, held_back="worse")
    change(store, tables.versions, created_at=0)
    versions.expire(store)
    assert (active(store), kept(store)) == (2, [2])


def test_releasing_a_pin_serves_nothing_once_all_data_is_gone(store):
    versions.pin(store, publish(store))
    versions.unpin(store)
    assert active(store) is None


def test_few_versions_are_kept_but_a_pinned_one_stays(store):
    change(store, tables.state, rating_count=1)
    versions.pin(store, publish(store))
    for _ in range(7):
        publish(store)
    assert (active(store), kept(store)) == (1, [8, 7, 6, 5, 4, 1])
    change(
        store, tables.versions, created_at=sa.case((tables.versions.c.version < 8, 0), else_=2**50)
    )
    versions.expire(store)
    assert kept(store) == [8, 1]
    versions.unpin(store)
    versions.expire(store)
    assert (active(store), kept(store)) == (8, [8])


def test_damage_is_noticed(store):
    publish(store)
    change(store, tables.snapshot_chunks, data=b"rubbish")
    with pytest.raises(BadSnapshot, match="damaged"):
        versions.load(store, 1)
