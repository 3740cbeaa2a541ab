import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from app.data.batch import UNDATED, Batch, FeedbackRow
from app.data.errors import InvalidInput
from app.data.feedback import Kind, RatingRange
from app.data.fields import LAST_MS
from app.files.options import ReadOptions
from app.service import transfer
from app.service.transfer import export_file, import_file
from app.store import histories
from app.store.feedback import write_feedback
from app.store.histories import export_feedback
from app.store.items import export_items, read_items, read_totals, write_items
from app.store.lease import read_status
from app.store.tables import metadata, state, training

SCALE = RatingRange(-10, 10)
AWKWARD = ["=1+1", "'=1", "''+1", "-5", "@a", " =a", "'71", "'", "12.0", "'12.0", "9.78E+12", "007"]
AWKWARD += [
    " a ",
    '"',
    'a"',
    '"a"',
    "\\",
    '\\"',
    "a,b",
    "a|b",
    "a;b",
    "a::b",
    "[a]",
    "[",
    "[]",
    "NULL",
    "\\N",
    "nan",
    "'NULL",
    '="a"',
    "('a')",
    "array([a])",
]
AWKWARD += [
    "user_id",
    "item_id",
    "sep=;",
    "\ufeffa",
    "a\xa0",
    "\u2028",
    "é",
    "霸王",
    "{a}",
    "#",
    "%s",
]

characters = st.characters(exclude_categories=["Cc", "Cs"]) | st.sampled_from("\"',;| =\\[]")
names = st.sampled_from(AWKWARD) | st.text(characters, min_size=1, max_size=6)
names = names.filter(lambda name: name not in (".", ".."))
titles = st.none() | names | st.text(characters | st.sampled_from("\r\n\t\x01\x1f"), max_size=8)
times = st.just(UNDATED) | st.integers(0, 1_700_000_000_000)
rating_rows = st.builds(FeedbackRow, names, names, st.just(Kind.RATING), st.floats(*SCALE), times)
event_rows = st.builds(
    FeedbackRow, names, names, st.sampled_from(list(Kind)[1:]), st.just(0), times
)
values = st.booleans() | st.integers(-(2**53), 2**53) | st.floats(*SCALE) | titles | st.lists(names)
updates = st.fixed_dictionaries(
    {
        "item_id": names,
        "title": titles,
        "description": titles,
        "tags": st.lists(names, max_size=3),
        "available": st.booleans(),
        "deleted": st.sampled_from([False, False, False, True]),
        "properties": st.dictionaries(names, values, max_size=3),
        "published_at": st.none() | st.integers(0, LAST_MS),
        "expires_at": st.none() | st.integers(0, LAST_MS),
    }
)


def contents(store):
    rows = {
        (batch.user_ids[user], batch.item_ids[item], *rest)
        for events in (False, True)
        for batch in export_feedback(store, events=events)
        for user, item, *rest in zip(
            batch.users, batch.items, batch.kinds, batch.values, batch.times, strict=True
        )
    }
    return rows, {
        item._replace(key=0, revision=0) for chunk in export_items(store) for item in chunk
    }


def empty(store):
    with store.write() as connection:
        for table in set(metadata.tables.values()) - {state, training}:
            connection.execute(table.delete())
        counts = "user_keys", "user_count", "item_count", "rating_count", "event_count"
        connection.execute(state.update().values(dict.fromkeys(counts, 0)))


@pytest.fixture
def load(store, tmp_path):
    def load(text, progress=lambda *_: None, **options):
        (tmp_path / "file").write_text(text)
        return import_file(
            store, tmp_path / "file", ReadOptions(**options), SCALE, progress=progress
        )

    return load


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@settings(
    max_examples=5,
    derandomize=True,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    ratings=st.lists(rating_rows, min_size=10, max_size=30),
    events=st.lists(event_rows, min_size=10, max_size=30),
    items=st.lists(updates, min_size=10, max_size=30),
)
@example(
    ratings=[FeedbackRow(name, name, Kind.RATING, -0.1 - 0.2, 45_000_000) for name in AWKWARD],
    events=[FeedbackRow("12.0", "13.0", kind, 0, UNDATED) for kind in list(Kind)[1:]],
    items=[
        {
            "item_id": name,
            "title": name,
            "description": name,
            "tags": [name],
            "properties": {name: name},
            "expires_at": LAST_MS,
        }
        for name in AWKWARD
    ],
)
def test_export_then_import_gives_the_same_data(store, tmp_path, format, ratings, events, items):
    empty(store)
    write_feedback(store, Batch.of(ratings + events))
    write_items(store, items)
    before = contents(store)
    for kind in ("ratings", "events", "items"):
        export_file(store, kind, format, tmp_path / kind)
    empty(store)
    for kind in ("ratings", "events", "items"):
        import_file(store, tmp_path / kind, ReadOptions(kind), SCALE)
    assert contents(store) == before
    assert {row[:3] for row in before[0]} == {row[:3] for row in ratings + events}


def test_a_csv_export_holds_no_formula(store, tmp_path):
    write_feedback(store, Batch.of([FeedbackRow("=1+1", "'71", Kind.RATING, -2.5, 1500)]))
    export_file(store, "ratings", "csv", tmp_path / "r")
    assert (tmp_path / "r").read_text().splitlines()[1] == "'=1+1,'71,-2.5,1970-01-01T00:00:01.500Z"


def test_an_export_sees_one_moment(store, load, tmp_path, monkeypatch):
    monkeypatch.setattr(histories, "_ROWS_AT_ONCE", 2)
    load("".join(f"{n // 3},{n},3\n" for n in range(7)))
    late = Batch.of([FeedbackRow("2", "late", Kind.RATING, 1, 0)])
    count = export_file(
        store, "ratings", "csv", tmp_path / "r", lambda *_: write_feedback(store, late)
    )
    assert count == 7
    assert (tmp_path / "r").read_text().split()[1:] == [f"{n // 3},{n},3.0," for n in range(7)]


def test_the_counts_account_for_every_row(store, load):
    load("1,1,5,200\n1,2,5,200\n")
    summary = load("1,1,1,100\n1,2,1,\n1,3,1,\n1,3,2,\n1,4,99,\n2,1,4,300\n", skip_invalid=True)
    counts = summary.received, summary.invalid, summary.repeated, summary.outdated, summary.stored
    assert counts == (6, 1, 1, 2, 2)
    assert sorted(row[3] for row in contents(store)[0]) == [2, 4, 5, 5]


def test_one_bad_row_stores_nothing(store, load):
    with pytest.raises(InvalidInput):
        load("".join(f"1,{n},3\n" for n in range(6000)) + "1,x,99\n")
    assert contents(store) == (set(), set())


def test_an_interrupted_import_can_be_run_again(store, load, monkeypatch):
    monkeypatch.setattr(transfer, "_MIN_ROWS", 7)
    monkeypatch.setattr(transfer, "_MAX_ROWS", 7)
    text = "".join(f"{n % 5},{n % 11},{n % 4},{n % 3 or ''}\n" for n in range(1, 90))

    def outcome():
        summary, status = load(text), read_status(store)
        return summary, contents(store), status.rating_count, [*map(list, read_totals(store))]

    def interrupt(stage, done):
        if done > 0.3:
            status = read_status(store)
            assert status.import_until > status.now, "retraining waits for the import"
            raise KeyboardInterrupt

    clean = outcome()
    empty(store)
    with pytest.raises(KeyboardInterrupt):
        load(text, interrupt)
    assert 0 < read_status(store).rating_count < 55
    assert outcome() == clean
    assert read_status(store).import_until == 0


def test_an_items_file_changes_only_what_it_states(store, load):
    write_items(store, [{"item_id": "1", "title": "A", "tags": ["x"], "available": False}])
    write_items(store, [{"item_id": "2", "deleted": True}])
    summary = load("id,title,tags,deleted\n1,,y,\n2,B,,false\n", kind="items")
    assert (summary.stored, summary.outdated) == (1, 1)
    assert read_items(store, ["1"])[0].item[2:6] == ("A", ("y",), False, False)
    assert read_items(store, ["2"])[0].item.deleted
