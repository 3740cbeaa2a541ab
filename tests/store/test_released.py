"""What each release stored still opens whole."""

import gzip
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from app.data.fields import parse_time
from app.store import versions
from tests.conftest import open_store
from tests.postgres import execute
from tests.servers import eventually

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
        without_new_fields = re.sub(r',"description":null,"properties":null.*"}', "}", exported)
        assert without_new_fields == (release / f"{kind}.jsonl").read_text()

    model = client.model()
    assert model["data"] == {"ratings": 73, "events": 6, "users": 25, "items": 28}
    assert (model["version"], model["pinned"], model["rating_scale"]) == (None, False, [0, 10])
    assert "Its format is 1" in model["warning"]
    assert "pin was released" in model["warning"]
    kept = client.call("GET", "/model/versions")["versions"]
    assert [(one["version"], one["data"]["ratings"]) for one in kept] == [(2, 73), (1, 74)]
    assert client.listed("sea-fan-0", n=1)[0].startswith("sea-")
    assert not {"sea-6", "sea-7", "never-seen"} & {*client.listed("stranger", n=100)}
    assert not client.call("GET", "/users/erased/recommendations")["user_known"]

    client.rate("newcomer", **{"sea-8": 9})
    assert "sea-8" in client.listed("stranger", n=100)


def test_an_item_is_as_old_as_its_earliest_feedback(serve, release, restored):
    def rows(text):
        return [json.loads(line) for line in text.splitlines()]

    feedback = rows(
        (release / "ratings.jsonl").read_text() + (release / "events.jsonl").read_text()
    )
    for item in rows(serve(restored).get("/export/items?format=jsonl").text):
        times = [row["timestamp"] for row in feedback if row["item_id"] == item["item_id"]]
        earliest = min(map(parse_time, filter(None, times)), default=0)
        assert parse_time(item["first_seen_at"]) == earliest


def test_a_repeat_of_a_migrated_event_is_no_new_row(serve, release, restored):
    client = serve(restored)
    client.post("/import/events", content=(release / "events.jsonl").read_text()).raise_for_status()
    assert client.model()["data"]["events"] == 6
    assert execute(restored, "SELECT count(*) > 50 FROM recent_feedback") == [(True,)]


def test_it_retrains_by_itself_whatever_details_the_release_wrote(serve, restored):
    other = '{"report_card": {"rmse": "low"}, "training_seconds": 7, "colour": "red"}'
    execute(restored, f"UPDATE versions SET details = '{other}'")
    client = serve(restored, auto_train=True)
    oldest = client.call("GET", "/model/versions")["versions"][-1]
    assert (oldest["training_seconds"], oldest["report_card"]["rmse"]) == (7, None)
    eventually(lambda: client.model()["version"] == 3)
    assert "pin was released" in client.model()["warning"]


def test_the_notice_of_a_released_pin_outlasts_its_version_until_it_is_cleared(
    serve, restored, stack
):
    execute(restored, "UPDATE versions SET created_at = 0")
    client = serve(restored)
    versions.expire(open_store(stack, restored))
    assert "pin was released" in client.model()["warning"]
    assert execute(restored, "SELECT count(*) FROM snapshot_chunks") == [(0,)]
    client.call("DELETE", "/model/pin")
    assert client.model()["warning"] is None
