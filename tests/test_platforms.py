"""The platforms that the README names."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "platform", [("manylinux", "x86_64"), ("manylinux", "aarch64"), ("macosx", "arm64")]
)
def test_the_lock_has_compiled_wheels(platform):
    system, processor = platform
    packages = {p["name"]: p for p in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    for name in ("duckdb", "llvmlite", "numba", "numpy", "psycopg-binary", "scipy"):
        wheels = [wheel["url"] for wheel in packages[name]["wheels"]]
        assert any(system in url and processor in url for url in wheels), name


@pytest.mark.parametrize(
    ("program", "script"),
    [("ldd", "echo musl libc >&2"), ("uname", "[ $1 = -s ] && echo Darwin || echo x86_64")],
)
def test_set_up_sends_other_platforms_to_docker(tmp_path, program, script):
    (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / program).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run([ROOT / "scripts/setup", "--help"], env=env, capture_output=True)
    assert (result.returncode, b"docker compose up" in result.stderr) == (1, True)


def test_the_sqlite_of_rhel_9_does_everything(launch, monkeypatch, missing):
    old = os.environ.get("OLD_SQLITE_LIBRARY") or missing("OLD_SQLITE_LIBRARY is not set")
    # Python was built for the usual library, which supplies the functions that the old one lacks.
    [usual] = {m.path for m in psutil.Process().memory_maps() if "libsqlite3" in m.path}
    monkeypatch.setenv("LD_PRELOAD", f"{old} {usual}")
    ask = "import sqlite3; print(sqlite3.sqlite_version)"
    assert subprocess.check_output([sys.executable, "-c", ask]).startswith(b"3.34")

    client = launch("serve", auto_train=False).ready()
    client.rate("u", a=4, b=2)
    assert client.post("/import/ratings", content="user,item,rating\nv,a,3\n").is_success
    assert client.train()["served"]
    client.call("DELETE", "/users/u/ratings/a")
    client.call("DELETE", "/users/v")
    assert client.get("/export/ratings").text.splitlines()[1].startswith("u,b,2")
    assert client.model()["data"]["ratings"] == 1
