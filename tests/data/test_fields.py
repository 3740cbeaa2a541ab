import pytest

from app.data.fields import format_time, now_ms, parse_id, parse_past_time, parse_time

MOMENT = 1_700_000_000_000


@pytest.mark.parametrize(
    ("given", "id"),
    [(42, "42"), ("007", "007"), (" a ", " a "), ("é" * 127, "é" * 127), (-1, "-1")],
)
def test_ids_are_text(given, id):
    assert parse_id(given) == id


@pytest.mark.parametrize(
    "given", ["", ".", "..", "a\n", "a\0", "\x85", "é" * 128, "\ud800", 1.0, True, None, ["a"]]
)
def test_other_ids_are_refused(given):
    with pytest.raises(ValueError):
        parse_id(given)


@pytest.mark.parametrize(
    "given",
    [
        1_700_000_000,
        1_700_000_000.0,
        MOMENT,
        "1700000000",
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20",
        "2023-11-15T00:13:20+02:00",
    ],
)
def test_every_spelling_gives_the_same_time(given):
    assert parse_time(given) == MOMENT


@pytest.mark.parametrize(
    "given", [True, -1, float("nan"), float("inf"), 10**30, "soon", "1969-12-31", "14/11/2023", []]
)
def test_other_times_are_refused(given):
    with pytest.raises(ValueError):
        parse_time(given)


def test_a_write_may_be_a_day_ahead_at_most():
    hour = 3_600_000
    assert parse_past_time(now_ms() + 23 * hour)
    with pytest.raises(ValueError, match="day ahead"):
        parse_past_time(now_ms() + 25 * hour)


def test_times_come_out_as_utc():
    assert format_time(MOMENT) == "2023-11-14T22:13:20Z"
    assert format_time(MOMENT + 5) == "2023-11-14T22:13:20.005Z"
