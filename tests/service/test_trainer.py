import pytest

from app.service.trainer import is_due
from app.store.lease import Status

IDLE = Status(**dict.fromkeys(Status._fields, 0))._replace(
    now=1000, holder=None, rating_count=100, rows_seen=100, changes=100, changes_seen=100
)


@pytest.mark.parametrize(
    ("changed", "due"),
    [
        ({}, False),
        ({"changes": 101}, True),
        ({"changes": 101, "rest_until": 2000}, False),
        ({"changes": 200, "rest_until": 2000, "rating_count": 200}, True),
        ({"changes": 9999, "rest_until": 2000}, False),
        ({"changes": 200, "rating_count": 200, "import_until": 2000}, False),
        ({"changes": 101, "holder": "a", "lease_until": 2000}, False),
        # These times were written before the clock was set back by an hour.
        ({"changes": 101, "rest_from": 3_600_000, "rest_until": 3_610_000}, True),
        ({"changes": 101, "import_until": 3_610_000}, True),
        ({"changes": 101, "rating_count": 0, "active_version": None}, False),
        ({"requested": 1, "rest_until": 2000, "import_until": 2000}, True),
    ],
)
def test_when_a_run_is_due(changed, due):
    status = IDLE._replace(**changed)
    assert is_due(status, automatic=True) == due
    assert is_due(status, automatic=False) == ("requested" in changed)
