import numpy as np
import pytest
import sqlalchemy as sa

from app.data.errors import BadSnapshot, TrainingFailed
from app.lists.ranker import most_popular
from app.lists.snapshot import Snapshot
from app.store import lease, tables, versions
from app.training.details import Details


def take(store, holder="a"):
    return lease.take(store, holder, lease.read_status(store), asked=False)


def publish(store, held=None, *, items=3, objection=None):
    snapshot = Snapshot(None, most_popular(np.arange(items, dtype=np.float32)))
    return versions.publish(store, held or take(store), snapshot, Details(), 0, objection)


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
        versions.load(store, version).ranker.vectors.base, np.linspace(0, 1, 400_000) ** 0.5
    )


def test_a_stalled_trainer_cannot_publish(store):
    stalled = take(store)
    assert take(store, "b") is None
    change(store, tables.training, lease_until=1)
    assert lease.fail_lapsed(store, lease.read_status(store))
    successor = take(store, "b")
    with pytest.raises(TrainingFailed, match="took the training over"):
        publish(store, stalled)
    assert publish(store, successor) == active(store) == 1


def test_a_run_is_not_repeated_by_one_who_looked_before_it(store):
    seen = lease.read_status(store)
    publish(store)
    assert lease.take(store, "b", seen, asked=False) is None


def test_the_gate_spares_the_first_version_and_one_that_was_asked_for(store):
    assert publish(store, objection="poor") == active(store)
    publish(store)
    assert publish(store, take(store)._replace(asked=True), objection="poor") == active(store)


def test_the_gate_holds_a_poor_version_back_until_the_live_one_is_stale(store):
    publish(store)
    publish(store, objection="poor")
    assert (active(store), kept(store)) == (1, [2, 1])
    change(store, tables.versions, created_at=0)
    publish(store, objection="poor")
    assert (active(store), kept(store)) == (3, [3])


def test_an_erasure_during_a_run_lifts_its_hold(store):
    publish(store)
    running = take(store)
    change(store, tables.state, erasures=1)
    assert publish(store, running, objection="poor") == active(store)


def test_a_held_back_version_replaces_one_that_expires(store):
    publish(store)
    publish(store, objection="poor")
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
    for _ in range(11):
        publish(store)
    assert (active(store), kept(store)[:2], kept(store)[9:]) == (1, [12, 11], [1])
    change(
        store, tables.versions, created_at=sa.case((tables.versions.c.version < 12, 0), else_=2**50)
    )
    versions.expire(store)
    assert kept(store) == [12, 1]
    versions.unpin(store)
    versions.expire(store)
    assert (active(store), kept(store)) == (12, [12])


def test_versions_are_thinned_so_that_one_can_go_back_an_hour_a_day_or_a_week():
    hour, kept = 3_600_000, []
    for number, now in enumerate(range(0, 20 * 24 * hour, hour // 12)):
        kept.insert(0, versions.Version(number, now, "", "{}", None, None))
        numbers = versions.worth_keeping(kept, now)
        kept = [version for version in kept if version.version in numbers]
        assert len(kept) <= 11
        if now > 8 * 24 * hour:
            ages = [(now - version.created_at) / hour for version in kept]
            for least, most in (0, 0), (1, 2), (24, 48), (6 * 24, 7 * 24):
                assert any(least <= age <= most for age in ages)


def test_yesterdays_version_outlasts_a_burst_of_trainings(store):
    publish(store)
    change(store, tables.versions, created_at=tables.versions.c.created_at - 86_400_000)
    for _ in range(12):
        publish(store)
    assert (len(kept(store)), kept(store)[-1]) == (10, 1)


def test_rests_grow_with_failures_in_a_row(store):
    def rest_after(end):
        end(take(store))
        status = lease.read_status(store)
        return round((status.rest_until - status.rest_from) / 1000)

    def fail(held):
        lease.fail(store, held, "no luck")

    assert [rest_after(fail) for _ in range(6)] == [10, 40, 160, 640, 3600, 3600]
    assert [rest_after(lambda held: publish(store, held)), rest_after(fail)] == [9, 10]


def test_training_is_held_until_the_last_of_overlapping_imports_ends(store):
    with lease.importing(store):
        with lease.importing(store):
            pass
        status = lease.read_status(store)
        assert status.import_until > status.now
    assert lease.read_status(store).import_until == 0


def test_damage_is_noticed(store):
    publish(store)
    change(store, tables.snapshot_chunks, data=b"rubbish")
    with pytest.raises(BadSnapshot, match="damaged"):
        versions.load(store, 1)
