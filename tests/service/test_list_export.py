import csv
import io
import json

import pytest

from app.lists.catalogue import Filters
from app.lists.query import ListQuery
from app.lists.where import parse_where
from app.service import child, list_export
from app.service.demo import USERS
from app.service.list_export import ListExport
from app.service.transfer import export_to
from tests.conftest import open_store
from tests.servers import run_command

PARAMETERS = {
    "n": 4,
    "where": '{"tags": "dark"}',
    "promote": '{"where": {"price": {"lt": 5}}, "share": 0.25}',
    "rotate": "week 9",
    "diversity": 0.3,
    "properties": "price",
}


def test_each_users_line_is_their_live_list_over_http_and_from_the_command(
    serve, demo_url, tmp_path
):
    client = serve(demo_url)
    client.call("POST", "/items", {"item_id": "crime-2", "properties": {"price": 4.5}})
    text = client.get("/export/recommendations", params=PARAMETERS | {"format": "jsonl"}).text
    lists = {line["user_id"]: line["items"] for line in map(json.loads, text.splitlines())}
    assert len(lists) == text.count("\n") == USERS
    for user in [*lists][::45]:
        assert (
            lists[user]
            == client.call("GET", f"/users/{user}/recommendations", **PARAMETERS)["items"]
        )

    options = [f"--{name}={value}" for name, value in PARAMETERS.items()]
    result = run_command("export", "-", "--kind", "recommendations", *options, cwd=tmp_path)
    assert f"Exported {USERS} lists." in result.stderr
    rows = [
        (r["user_id"], r["rank"], r["item_id"], r["price"])
        for r in csv.DictReader(io.StringIO(result.stdout))
    ]
    assert rows == [
        (user, str(rank), entry["item_id"], str(entry["properties"].get("price", "")))
        for user, entries in lists.items()
        for rank, entry in enumerate(entries, 1)
    ]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_several_processes_write_what_one_does(stack, demo_url, monkeypatch, start_method):
    monkeypatch.setattr(child, "POOL_START_METHOD", start_method)
    monkeypatch.setattr(list_export, "_MAX_USERS_PER_TASK", 70)
    monkeypatch.setattr(list_export, "limit_threads", lambda _: None)
    store, files = open_store(stack, demo_url), [io.BytesIO(), io.BytesIO()]
    for processes, file in enumerate(files, 1):
        monkeypatch.setattr(list_export, "thread_count", lambda count=processes: count)
        assert export_to(store, ListExport(ListQuery(), None), "csv", file) == USERS
    assert files[0].getvalue() == files[1].getvalue()


def test_text_stays_text_and_no_model_is_needed(client):
    client.call("POST", "/items", {"item_id": "@b", "title": '=SUM(1,"2")'})
    client.rate("+ada", a=5)
    [row] = csv.DictReader(io.StringIO(client.get("/export/recommendations").text))
    assert (row["user_id"], row["item_id"], row["title"]) == ("'+ada", "'@b", '\'=SUM(1,"2")')


def test_a_typo_is_refused_before_it_empties_every_list(demo):
    reply = demo.get("/export/recommendations", params={"where": '{"prise": 3}'})
    assert (reply.status_code, "'prise'" in reply.text) == (422, True)


def test_an_unknown_property_that_empties_nothing_is_only_logged(store, caplog):
    query = ListQuery(filters=Filters(where=parse_where({"not": {"adult": True}})))
    assert export_to(store, ListExport(query, None), "csv", io.BytesIO()) == 0
    assert "No item has the property 'adult'" in caplog.text
