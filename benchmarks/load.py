"""Load from `wrk`, on loopback and for a bounded time."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Load(NamedTuple):
    rate: float
    p99_ms: float


def get(path: str) -> str:
    return f"GET\t{path}\t\n"


def send(method: str, path: str, body: object = None) -> str:
    return f"{method}\t{path}\t{'' if body is None else json.dumps(body)}\n"


def load(
    port: int,
    requests: Iterable[str],
    *,
    seconds: int = 3,
    connections: int = 64,
    once: bool = False,
    pause_ms: float = 0,
) -> Load:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(requests)
        file.flush()
        script = Path(__file__).with_name("load.lua")
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=10", f"-s{script}"]
        command += [
            f"http://127.0.0.1:{port}",
            file.name,
            "once" if once else "again",
            str(pause_ms),
        ]
        rate, p99, failures = map(float, subprocess.check_output(command).split()[-3:])
    if failures:
        raise RuntimeError(f"{failures:.0f} requests failed")
    return Load(rate, p99)
