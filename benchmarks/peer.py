"""Starting the server of `peer_server.py`."""

import sys
from contextlib import contextmanager

from tests.postgres import free_port
from tests.servers import Client, Process, eventually


@contextmanager
def peer_server(bench, size, kind="SQLite"):
    """Gives its port."""
    port = free_port()
    arguments = "-m", "benchmarks.peer_server", port, bench.file(size).resolve(), bench.fresh(kind)
    with Process(*arguments, cwd=bench.scratch, command=sys.executable), Client(port) as client:
        eventually(client.is_ready, 300)
        yield port
