import json
import subprocess
import sys

import pytest

from tests.postgres import PASSWORD, free_port
from tests.servers import run_command


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rating_scale", "5,1"),
        ("rating_scale", "5"),
        ("model", "svd"),
        ("model_params", "{factors: 3}"),
        ("model_params", '{"facters": 3}'),
        ("api_key", "a near miss"),
        ("auto_train", "perhaps"),
        ("database_url", "mysql://localhost/x"),
    ],
)
def test_a_wrong_setting_stops_start_up_with_one_line(tmp_path, name, value):
    result = run_command("serve", cwd=tmp_path, **{name: value})
    [line] = result.stderr.splitlines()
    assert (result.returncode, f"PREDILECT_{name.upper()}" in line) == (1, True)


def test_it_will_not_listen_beyond_loopback_without_keys(tmp_path):
    result = run_command("serve", "--host", "0.0.0.0", cwd=tmp_path)
    assert (result.returncode, "PREDILECT_ALLOW_KEYLESS" in result.stderr) == (1, True)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    url = f"postgres://me:secret@127.0.0.1:{free_port()}/shop"
    result = run_command("serve", cwd=tmp_path, database_url=url)
    assert (result.returncode, "refused" in result.stderr, "secret" in result.stderr) == (
        1,
        True,
        False,
    )


def test_train_creates_no_database(tmp_path):
    result = run_command("train", cwd=tmp_path)
    assert (result.returncode, str(tmp_path / "predilect.db") in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_help_loads_nothing_heavy():
    script = "import sys, app.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "sqlalchemy", "fastapi"} & set(modules)


def test_the_demo_is_trained_at_its_first_start_only(launch):
    for _ in range(2):
        with launch("serve", "--demo", model="funk-svd") as server:
            model = server.ready().model()
            assert (model["version"], model["training"]) == (1, None)
    assert "bestsellers" in model["active"]["report_card"]["summary"]


def test_a_restart_serves_the_last_version_and_retrains_only_for_new_settings(
    launch, serve, tmp_path
):
    (tmp_path / ".env").write_text("PREDILECT_MODEL=funk-svd\n")
    serve(model="funk-svd").rate("u", a=5, b=1)
    assert "Trained version 1" in run_command("train", cwd=tmp_path).stdout
    with launch("serve") as server:
        assert server.ready().predict("u", "a")["model_version"] == 1
        assert server.client.model()["training"] is None
    (tmp_path / ".env").write_text("PREDILECT_MODEL=bias-svd\n")
    client = launch("serve").ready()
    client.wait_for_version(2)
    assert client.model()["active"]["model"] == "bias-svd"


def test_logs_hold_request_ids_but_no_secret_or_user(launch, postgres):
    url = postgres.new_database()
    server = launch(
        "serve", database_url=url, api_keys="the-key", log_format="json", access_log=True
    )
    client = server.ready()
    client.get("/users/the-user/ratings", headers={"X-API-Key": "the-key", "X-Request-ID": "mine"})
    client.get("/predict?user_id=the-user&item_id=1", headers={"X-API-Key": "the-key-2"})
    client.get("/the-user")
    server.stop()
    [line] = [
        line
        for line in map(json.loads, server.log.splitlines())
        if line.get("request_id") == "mine"
    ]
    assert (line["route"], line["status"]) == ("/users/{user_id}/ratings", 200)
    assert not [text for text in ("the-user", "the-key", PASSWORD[-9:]) if text in server.log]
