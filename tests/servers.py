"""Real servers and commands for tests and benchmarks."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import uvicorn

from tests.postgres import free_port

COMMAND = str(Path(sys.executable).with_name("predilect"))
# The first run on a machine compiles the kernels.
PATIENCE_SECONDS = 90


def eventually(check, seconds=PATIENCE_SECONDS):
    """Gives the first true result of `check`."""
    start = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - start
        assert waited < seconds, "it never happened"
        time.sleep(min(0.02 + waited / 20, 0.2))  # asking takes the CPU from what is awaited
    return result


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREDILECT_")}
    return inherited | {f"PREDILECT_{name.upper()}": str(v) for name, v in settings.items()}


def run_command(*arguments, cwd, **settings):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(**settings), capture_output=True, text=True
    )


class Client(httpx.Client):
    def __init__(self, port):
        # Loading certificates, which plain HTTP has no use for, is most of the cost of a client.
        super().__init__(
            base_url=f"http://127.0.0.1:{port}",
            timeout=PATIENCE_SECONDS,
            verify=False,
            trust_env=False,
        )

    def call(self, method, path, body=None, **params):
        """A request that must succeed."""
        reply = self.request(method, path, json=body, params=params or None)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/ready").is_success
        return False

    def rate(self, user, **ratings):
        rows = [{"user_id": user, "item_id": item, "rating": r} for item, r in ratings.items()]
        return self.call("POST", "/ratings", rows)

    def train(self):
        return self.call("POST", "/model/train", wait=True)

    def model(self):
        return self.call("GET", "/model")

    def wait_for_version(self, version):
        eventually(lambda: (m := self.model())["last_error"] or (m["version"] or 0) >= version)
        assert self.model()["last_error"] is None

    def predict(self, user, item):
        return self.call("GET", "/predict", user_id=user, item_id=item)

    def listed(self, user, **params):
        reply = self.call("GET", f"/users/{user}/recommendations", **params)
        return [entry["item_id"] for entry in reply["items"]]


class Process:
    """A `predilect` command in the background. Its output goes to a file."""

    def __init__(self, *arguments, cwd, command=COMMAND, **settings):
        self.log_path = Path(cwd) / f"{time.monotonic_ns()}.log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [command, *map(str, arguments)],
                cwd=cwd,
                env=environment(**settings),
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    @contextmanager
    def suspended(self):
        """With its children, as when a container is paused."""
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class Server(Process):
    def __init__(self, *arguments, **options):
        self.port = free_port()
        super().__init__("serve", "--port", self.port, *arguments, **options)
        self.client = Client(self.port)

    def ready(self):
        eventually(lambda: self.client.is_ready() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self.client

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()


def trainers(server):
    """The server's running child jobs."""
    found = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "--multiprocessing-fork" in child.cmdline() else []
    return found


@contextmanager
def serving_in_thread(app):
    """Starts far sooner than a process, for tests that need not kill it."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, access_log=False))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with Client(port) as client:
            eventually(client.is_ready)
            yield client
    finally:
        server.should_exit = True
        thread.join()
