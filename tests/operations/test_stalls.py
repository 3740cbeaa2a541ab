"""Slow work and slow clients hold nobody else up. `scripts/benchmark stalls` has the times."""

import asyncio
import socket
import tempfile
import threading
from contextlib import suppress

import pytest

from app.api import routing
from app.ratings.vectors import ItemVectors
from tests.servers import eventually

MANY_ITEMS = 21_000
RATING = {"user_id": "u", "item_id": "0", "rating": 3}


class WholeCatalogueWork:
    """Watches the making of rows for very many items at once, and can hold it up."""

    def __init__(self, monkeypatch):
        self.ran_on_the_event_loop = False
        self.held, self.may_go_on = threading.Event(), threading.Event()
        self.may_go_on.set()
        update = ItemVectors.update_from_tags

        def watched(vectors, item_tags, changed):
            if len(changed) > 5000:
                with suppress(RuntimeError):
                    self.ran_on_the_event_loop |= bool(asyncio.get_running_loop())
                if not self.may_go_on.is_set():
                    self.held.set()
                    self.may_go_on.wait(20)
            update(vectors, item_tags, changed)

        monkeypatch.setattr(ItemVectors, "update_from_tags", watched)


@pytest.fixture
def work(monkeypatch):
    work = WholeCatalogueWork(monkeypatch)
    yield work
    work.may_go_on.set()


@pytest.fixture
def shop(serve, work):
    client = serve()
    client.rate("u", **{"0": 3})
    for start in range(0, MANY_ITEMS, 7000):
        items = [{"item_id": n, "tags": [f"brand-{n % 999}"]} for n in range(start, start + 7000)]
        client.call("POST", "/items", items)
        client.listed("u")
    return client


def listed_soon(client, **params):
    reply = client.get("/users/u/recommendations", params=params, timeout=10)
    return [entry["item_id"] for entry in reply.json()["items"]]


def test_many_new_items_are_taken_in_a_few_at_a_time(shop, work):
    assert len(shop.listed("u", tag="brand-7", n=100)) == 22
    assert not work.ran_on_the_event_loop


def test_before_any_model_a_list_does_not_wait_for_the_whole_catalogue(shop, work):
    work.may_go_on.clear()
    shop.rate("u", **{"1": 5})
    shop.rate("other", **{"77": 5})
    assert work.held.wait(10)
    assert listed_soon(shop, n=1) != ["1"]
    work.may_go_on.set()
    eventually(lambda: shop.predict("stranger", "77")["basis"] == "item")


def test_stock_changes_count_during_a_swap_and_after_it(shop, work):
    shop.model()  # waits until the fallback has taken in every write
    work.may_go_on.clear()
    shop.call("POST", "/model/train")
    assert work.held.wait(60)
    changes = [{"item_id": "new", "tags": ["sale"]}, {"item_id": 5, "tags": ["sale"]}]
    shop.call("POST", "/items", [*changes, {"item_id": 6, "tags": ["sale"], "available": False}])
    assert listed_soon(shop, tag="sale") == ["5", "new"]
    work.may_go_on.set()
    shop.wait_for_version(1)
    assert shop.listed("u", tag="sale") == ["5", "new"]


def begin_request(stack, client, line, headers=""):
    connection = stack.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.settimeout(10)
    connection.connect(("127.0.0.1", client.base_url.port))
    connection.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
    return connection


def stall_a_body(stack, client, route, size):
    headers = f"Content-Type: application/json\r\nContent-Length: {size + 1}\r\n"
    connection = begin_request(stack, client, f"POST {route}", headers)
    connection.sendall(b" " * size)
    return connection


def test_stalled_reads_block_no_write(serve, stack):
    client = serve()
    for _ in range(8):
        stall_a_body(stack, client, "/predict", 8 * 2**20 - 1)
    eventually(lambda: client.post("/predict", json={"pairs": []}).status_code == 503, 10)
    assert client.call("POST", "/ratings", RATING)["stored"] == 1


@pytest.fixture
def impatient(serve, monkeypatch, tmp_path):
    """A server with a short deadline, and with its temporary files in `tmp_path`."""
    monkeypatch.setattr(routing, "DEADLINE_SECONDS", 0.5, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return serve()


@pytest.mark.parametrize("route", ["/predict", "/import/ratings"])
def test_a_stalled_body_gets_a_deadline(impatient, stack, tmp_path, route):
    assert b" 408 " in stall_a_body(stack, impatient, route, 100).recv(100)
    assert not list(tmp_path.glob("predilect-*"))


def test_a_stalled_export_gives_up_its_file(impatient, stack, tmp_path):
    for start in (0, 5000):  # more than the sockets' buffers hold
        items = [{"item_id": n, "title": "x" * 1000} for n in range(start, start + 5000)]
        impatient.call("POST", "/items", items)
    download = begin_request(stack, impatient, "GET /export/items")
    assert b" 200 " in download.recv(100)
    assert list(tmp_path.glob("predilect-*"))
    eventually(lambda: not list(tmp_path.glob("predilect-*")), 10)
