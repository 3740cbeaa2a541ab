"""Load from `wrk`, on loopback and for a bounded time."""

import json
import random
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

RATE = "requests/s"
CONNECTIONS = 64


class Load(NamedTuple):
    rate: float
    p99_ms: float


def get(path: str) -> str:
    return f"GET\t{path}\t\n"


def send(method: str, path: str, body: object = None) -> str:
    return f"{method}\t{path}\t{'' if body is None else json.dumps(body)}\n"


def lists_of(users: Iterable[str], query: str = "") -> list[str]:
    return [get(f"/users/{user}/recommendations{query}") for user in users]


def from_anywhere(sent: list[str]) -> list[str]:
    """Or each round would repeat the first requests of the last."""
    start = random.randrange(len(sent))
    return sent[start:] + sent[:start]


def in_turns(*specs: tuple[int, list[str]], rounds: int = 5) -> list[float]:
    """The median rate for each port and its requests. They take turns, so drift hits all alike."""
    rates = [
        [load(port, from_anywhere(sent), seconds=2).rate for port, sent in specs]
        for _ in range(rounds)
    ]
    return [median(own) for own in zip(*rates, strict=True)]


def load(
    port: int,
    requests: Iterable[str],
    *,
    seconds: int = 3,
    connections: int = CONNECTIONS,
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
