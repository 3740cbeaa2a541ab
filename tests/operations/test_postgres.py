"""Postgres as hosted providers and administrators set it up."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from app.service.demo import fill_with_demo
from tests.conftest import open_store
from tests.postgres import PASSWORD, execute, free_port
from tests.servers import Client, Process, eventually, run_command

RATING = {"user_id": "newcomer", "item_id": "i", "rating": 3}


def write_and_read_at_once(*servers):
    def work(number):
        with Client(servers[number % len(servers)].base_url.port) as client:
            for step in range(12):
                client.rate(f"user-{number}", **{f"item-{step}": 4})
                reply = client.call("GET", f"/users/user-{number}/recommendations", n=100)
                assert not reply["degraded"]
                assert f"item-{step}" not in [entry["item_id"] for entry in reply["items"]]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert servers[0].model()["data"] == {"ratings": 72, "events": 0, "users": 6, "items": 12}


@pytest.fixture
def pooled_url(postgres, stack, tmp_path, missing):
    """PgBouncer in transaction mode, with two sessions for all of its clients."""
    command = shutil.which("pgbouncer") or missing("PgBouncer is not installed")
    port, config = free_port(), postgres.folder / "pgbouncer.ini"
    config.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=predilect password={PASSWORD}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    as_user = ["-u", postgres.user] if postgres.user else []
    stack.enter_context(Process(*as_user, config, cwd=tmp_path, command=command))
    url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")

    def answers():
        with suppress(psycopg.OperationalError):
            return execute(url, "SELECT 1")

    eventually(answers, 10)
    return url


def test_pgbouncer_works_untouched_and_its_other_clients_are_unaffected(serve, pooled_url):
    client = serve(pooled_url)
    write_and_read_at_once(client)
    assert client.train()["served"]
    assert client.get("/export/ratings").text.count("\n") == 73
    changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name != 'application_name'"
    assert [execute(pooled_url, changed) for _ in range(4)] == [[]] * 4


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_concurrent_writes_succeed_at_any_default_isolation_level(serve, postgres, level):
    url = postgres.new_database(default_transaction_isolation=level)
    write_and_read_at_once(serve(url), serve(url))


def test_a_fit_may_outlast_the_idle_session_timeout(serve, postgres, stack):
    url = postgres.new_database(idle_session_timeout="100ms")
    fill_with_demo(open_store(stack, url))
    client = serve(url)
    client.train()
    assert client.model()["active"]["training_seconds"] > 0.1
    assert client.call("POST", "/ratings", RATING)["stored"] == 1
    assert client.model()["version"] == 1


def test_a_read_only_spell_refuses_writes_and_then_ends(serve, postgres):
    url = postgres.new_database()
    admin, name = postgres.url("postgres"), url.rpartition("/")[2]
    client = serve(url)
    client.rate("u", i=4)
    execute(admin, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    execute(admin, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname='{name}'")
    eventually(lambda: "read-only" in client.get("/ready").text, 10)
    refusal = client.post("/ratings", json=RATING)
    assert (refusal.status_code, "read-only" in refusal.text) == (503, True)
    assert not client.predict("u", "i")["degraded"]

    execute(admin, f"ALTER DATABASE {name} RESET default_transaction_read_only")
    eventually(client.is_ready, 10)
    for number in range(20):  # more than the pool holds
        client.rate(f"user-{number}", i=3)


def refusal_at_start(tmp_path, url):
    result = run_command("worker", cwd=tmp_path, database_url=url)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    return line


def test_a_role_that_may_not_create_tables_gets_advice_and_works_once_they_exist(
    serve, postgres, tmp_path
):
    url = postgres.new_database()
    execute(url, f"CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'")
    execute(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    clerks_url = postgres.url(url.rpartition("/")[2], "clerk")
    assert "owner" in refusal_at_start(tmp_path, clerks_url)
    serve(url)
    assert "permission denied" in refusal_at_start(tmp_path, clerks_url)
    execute(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk")
    assert serve(clerks_url).rate("u", i=4)["stored"] == 1


def test_a_latin1_database_is_refused_with_advice(postgres, tmp_path):
    url = postgres.new_database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "createdb -E UTF8" in refusal_at_start(tmp_path, url)


def test_a_sql_ascii_database_holds_any_text(serve, postgres):
    client = serve(postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"))
    item = {"item_id": "霸王", "title": "é\x01😀", "tags": ["ü"], "available": True}
    client.call("POST", "/items", item)
    client.rate("Zoë", 霸王=4)
    [stored] = client.call("GET", "/items")["items"]
    assert stored == stored | item
    assert client.call("GET", "/users/Zoë/ratings")["ratings"][0]["item_id"] == "霸王"
