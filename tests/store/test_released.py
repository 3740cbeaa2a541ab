"""What each release stored still opens whole."""

import gzip
import subprocess
import time
from pathlib import Path

import pytest

from tests.postgres import execute

RELEASES = sorted(path for path in (Path(__file__).parents[1] / "released").glob("*.*.*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def restored(release, database_url, request):
    if database_url.startswith("sqlite"):
        database = gzip.decompress((release / "sqlite.db.gz").read_bytes())
        Path(database_url.removeprefix("sqlite:///")).write_bytes(database)
    else:
        restore = request.getfixturevalue("postgres").binaries / "pg_restore"
        dump = release / "postgres.dump"
        subprocess.run([restore, "--no-owner", "-d", database_url, dump], check=True)
    # Versions expire after a week, and the fixtures are older.
    execute(database_url, f"UPDATE versions SET created_at = {int(time.time() * 1000)}")
    return database_url


def test_it_opens_whole(serve, release, restored):
    client = serve(restored)
    for kind in ("ratings", "events", "items"):
        exported = client.get(f"/export/{kind}?format=jsonl").text
        assert exported == (release / f"{kind}.jsonl").read_text()

    model = client.model()
    assert model["data"] == {"ratings": 73, "events": 6, "users": 25, "items": 28}
    assert (model["version"], model["pinned"], model["rating_scale"]) == (1, True, [0, 10])
    kept = client.call("GET", "/model/versions")["versions"]
    assert [(one["version"], one["data"]["ratings"]) for one in kept] == [(2, 73), (1, 74)]
    assert client.listed("sea-fan-0", n=3) == ["sea-3", "sea-1", "sea-5"]
    assert not {"sea-6", "sea-7", "never-seen"} & {*client.listed("stranger", n=100)}
    assert not client.call("GET", "/users/erased/recommendations")["user_known"]

    client.rate("newcomer", **{"sea-8": 9})
    assert "sea-8" in client.listed("stranger", n=100)


def test_details_that_another_release_wrote_stop_nothing(serve, restored):
    other = '{"report_card": {"rmse": "low"}, "training_seconds": 7, "colour": "red"}'
    execute(restored, f"UPDATE versions SET details = '{other}'")
    execute(restored, "UPDATE training SET changes_seen = 0, rest_until = 0")
    client = serve(restored, auto_train=True)
    active = client.model()["active"]
    assert (active["training_seconds"], active["report_card"]["rmse"]) == (7, None)
    client.call("DELETE", "/model/pin")
    client.wait_for_version(3)
