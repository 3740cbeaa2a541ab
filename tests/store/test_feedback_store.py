import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.data.batch import ON_ARRIVAL, UNDATED, Batch, FeedbackRow
from app.data.feedback import Kind
from app.data.fields import now_ms
from app.store import feedback, users
from app.store.database import Store
from app.store.feedback import Deletion, delete_feedback, write_feedback
from app.store.histories import read_histories, read_training_data
from app.store.items import changed_items, read_items, write_items
from app.store.lease import read_status
from app.store.migrate import migrate
from app.store.pages import read_page
from app.store.removal import erase_users, merge_users, scrub
from app.store.users import look_up

DAY = 86_400_000


def rate(store, *ratings):
    rows = [
        FeedbackRow(user, item, Kind.RATING, value, time) for user, item, value, time in ratings
    ]
    return write_feedback(store, Batch.of(rows)).tolist()


def rows_of(store, user):
    found = look_up(store, [user])[1].get(user)
    return read_page(store, found.key, list(Kind), 1000, 0).rows if found else []


def stored(store, user):
    return {(item, kind): (value, time) for item, kind, value, time in rows_of(store, user)}


@pytest.mark.parametrize("together", [True, False])
def test_the_rule_for_a_repeated_pair(store, together):
    cases = {
        "later time": (2000, 1000, 1),
        "later write": (1000, 1000, 2),
        "undated loses": (0, UNDATED, 1),
        "dated wins": (UNDATED, 0, 2),
        "both undated": (UNDATED, UNDATED, 2),
        "arrival always wins": (now_ms() + 3_600_000, ON_ARRIVAL, 2),
    }
    first = [("u", item, 1, time) for item, (time, _, _) in cases.items()]
    second = [("u", item, 2, time) for item, (_, time, _) in cases.items()]
    if not together:
        rate(store, *first)
    won = rate(store, *(first if together else []), *second)[-len(cases) :]
    assert won == [value == 2 for _, _, value in cases.values()]
    rows = stored(store, "u")
    assert [rows[item, Kind.RATING][0] for item in cases] == [case[2] for case in cases.values()]
    assert abs(rows["arrival always wins", Kind.RATING][1] - now_ms()) < 60_000


def test_random_writes_match_a_dictionary(store):
    rng = random.Random(1)
    people, things, truth = "abcde", "uvwxyz", {}
    for _ in range(120):
        user, item, action = rng.choice(people), rng.choice(things), rng.random()
        if action < 0.1:
            erased = [user, *rng.choices([*people, "nobody"], k=rng.randrange(3))]
            erase_users(store, erased)
            truth = {key: row for key, row in truth.items() if key[0] not in erased}
        elif action < 0.3:
            kinds = [[Kind.RATING], [Kind.VIEW, Kind.DISMISS]]
            deletions = [
                Deletion(someone, rng.choice([*things, "nothing"]), rng.choice(kinds))
                for someone in [user, *rng.choices([*people, "nobody"], k=rng.randrange(6))]
            ]
            delete_feedback(store, deletions)
            gone = {(*deletion[:2], kind) for deletion in deletions for kind in deletion.kinds}
            truth = {key: row for key, row in truth.items() if key[:3] not in gone}
        else:
            rows = []
            for kind in rng.choices([Kind.RATING, Kind.RATING, Kind.VIEW, Kind.DISMISS], k=6):
                key = rng.choice(people), rng.choice(things), kind
                value = rng.choice([-2.25, 0.1, 10 / 3]) if kind is Kind.RATING else 0
                rows.append(
                    FeedbackRow(*key, value, rng.choice([UNDATED, 1000, 2000, DAY, DAY + 1000]))
                )
                key += (kind is not Kind.RATING and rows[-1].time // DAY,)
                if key not in truth or rows[-1].time >= truth[key][1]:
                    truth[key] = value, rows[-1].time
            write_feedback(store, Batch.of(rows))

        theirs = sorted((*key[1:3], *row) for key, row in truth.items() if key[0] == user)
        assert sorted(rows_of(store, user)) == theirs
        if found := look_up(store, [user])[1].get(user):
            assert found.row_count == len(theirs)
        values = [row[0] for key, row in truth.items() if key[1:3] == (item, Kind.RATING)]
        if totals := read_items(store, ["nothing", item])[1]:
            assert totals[1:] == (len(values), pytest.approx(sum(values), abs=1e-9))
        assert read_status(store).rows == len(truth)

    data, ids = read_training_data(store), [item.id for item in changed_items(store, 0).items]
    rows = zip(data.items, data.kinds, data.values, data.times, strict=True)
    assert sorted((ids[item], *rest) for item, *rest in rows) == sorted(
        (item, kind, np.float32(round(value, 6)), max(time, 0) // 1000)
        for (_, item, kind, _), (value, time) in truth.items()
    )


def test_merges_that_come_together_follow_each_other(store):
    rate(store, ("a", "i", 1, 1000), ("b", "i", 2, 500), ("b", "j", 3, 0))
    assert merge_users(store, [("b", "a")] * 10 + [("c", "b")]) == [1, *[0] * 9, 2]
    assert stored(store, "c") == {("i", Kind.RATING): (1, 1000), ("j", Kind.RATING): (3, 0)}
    assert (read_status(store).rows, read_status(store).user_count) == (2, 1)


def test_a_retry_changes_nothing(store):
    rate(store, ("u", "i", 3, 1000))
    before = read_status(store).changes, look_up(store, ["u"])[1]
    assert rate(store, ("u", "i", 3, 1000)) == [True]
    assert (read_status(store).changes, look_up(store, ["u"])[1]) == before


def test_a_failed_write_leaves_nothing(store, monkeypatch):
    monkeypatch.setattr(feedback, "stamp_users", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rate(store, ("u", "i", 3, 1000))
    assert read_status(store).rows == 0
    assert (read_items(store, ["i"]), stored(store, "u")) == ([None], {})


def test_users_whose_digests_collide_stay_apart(store):
    seen = {}
    first, second = next(
        (other, id)
        for id in map(str, range(10**6))
        if (other := seen.setdefault(users.digest(id), id)) != id
    )
    rate(store, (first, "i", 1, 0))
    assert second not in look_up(store, [second])[1]
    rate(store, (second, "i", 5, 0))
    found = look_up(store, [first, second])[1]
    histories = read_histories(store, {user.key: 1 for user in found.values()})
    assert [histories[found[id].key].values.tolist() for id in (first, second)] == [[1], [5]]
    erase_users(store, [first])
    assert look_up(store, [first, second])[1].keys() == {second}


def test_concurrent_batches_in_any_order_all_commit(store):
    def write(seed):
        pairs = [(f"u{n % 7}", f"i{n}", 3, seed) for n in range(200)]
        return rate(store, *random.Random(seed).sample(pairs, len(pairs)))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(18)))
    assert read_status(store).rows == 200
    assert [item.key for item in changed_items(store, 0).items] == list(range(200))


def test_only_changed_items_are_read_again(store):
    write_items(store, [{"item_id": str(n), "title": "A"} for n in range(50)])
    revision = look_up(store, [])[0].catalogue_revision
    write_items(store, [{"item_id": "7", "title": "B"}, {"item_id": "8", "title": "A"}])
    rate(store, ("u", "9", 3, ON_ARRIVAL), ("u", "10", 3, 0))  # which makes its item older
    assert [item.id for item in changed_items(store, revision).items] == ["7", "10"]


@pytest.fixture
def sqlite(stack, sqlite_url):
    store = Store(sqlite_url)
    stack.callback(store.close)
    migrate(store, create=True)
    return store


def contents(store):
    # Closing any handle of a file drops this process's locks on it, so another process reads it.
    return subprocess.run(["cat", *store.file.path.parent.iterdir()], capture_output=True).stdout


def test_erased_ids_are_nowhere_in_the_sqlite_files(sqlite):
    rng = random.Random(0)
    ids = [f"<{rng.getrandbits(rng.choice([40, 200, 900])):x}>" for _ in range(3000)]
    for start in range(0, len(ids), 100):
        rate(sqlite, *((id, "i", 3, 0) for id in ids[start : start + 100]))
    erased = set(ids[:20] + rng.sample(ids, 200))
    for id in erased:
        erase_users(sqlite, [id])
    files = contents(sqlite)
    assert {id for id in ids if id.encode() not in files} == erased


def test_an_erasure_during_an_export_is_scrubbed_after_it(sqlite):
    rate(sqlite, ("the-erased", "i", 3, 0))
    with sqlite.consistent_read() as connection:
        connection.exec_driver_sql("SELECT count(*) FROM feedback").all()
        erase_users(sqlite, ["the-erased"])
        assert not scrub(sqlite)
    assert scrub(sqlite)
    assert b"the-erased" not in contents(sqlite)
