import gzip
import json

import pytest

from app.api import files
from app.service import records

RATINGS = "userId;movieId;rating\n1;007;4,5\n1;8;9\n"


def test_a_file_goes_in_and_comes_out(client):
    body = gzip.compress(RATINGS.encode())
    summary = client.post("/import/ratings?skip_invalid=true", content=body).json()
    assert (summary["received"], summary["stored"]) == (2, 1)
    assert summary["columns"] == {"user": "userId", "item": "movieId", "rating": "rating"}
    assert summary["problems"][0]["location"] == "line 3, rating"
    reply = client.get("/export/ratings?format=jsonl")
    assert reply.headers["content-type"] == "application/x-ndjson"
    row = {"user_id": "1", "item_id": "007", "rating": 4.5, "timestamp": None}
    assert json.loads(reply.text) == row


def test_a_refusal_or_a_dry_run_stores_nothing(serve):
    client = serve()
    reply = client.post("/import/ratings", content=RATINGS)
    assert (reply.status_code, reply.json()["errors"][0]["location"]) == (422, "line 3, rating")
    summary = client.post("/import/items?dry_run=true", content="id,title\n1,Up\n").json()
    assert (summary["preview"], summary["stored"]) == ([{"item_id": "1", "title": "Up"}], 0)
    assert client.get("/export/items").text.splitlines()[1:] == []


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"files": {"file": RATINGS}}, 415),
        ({"data": {"1,2,3": ""}}, 415),
        ({"content": b"1,2,3\n" * 100}, 413),
        ({"content": iter([b"1,2,3\n" * 100])}, 413),
        ({"content": gzip.compress(b"1,2,3\n" * 1000)}, 413),
        ({"content": RATINGS, "params": {"kind": "items"}}, 422),
    ],
)
def test_unfit_uploads_are_refused(serve, monkeypatch, request_, status):
    monkeypatch.setattr(files, "MAX_UPLOAD_BYTES", 500)
    monkeypatch.setattr(records, "MAX_UNPACKED_BYTES", 2000)
    assert serve().post("/import/ratings", **request_).status_code == status


def test_a_read_key_may_not_move_files(serve):
    client = serve(api_keys="all", read_keys="read")
    assert client.get("/export/ratings", headers={"X-API-Key": "read"}).status_code == 403
    assert client.post("/import/ratings", headers={"X-API-Key": "read"}).status_code == 403
