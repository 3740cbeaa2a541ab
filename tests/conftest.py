import multiprocessing
import os
import re
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from filelock import FileLock

from app.api.application import create_app
from app.kernels.jit import limit_threads
from app.service import child
from app.service.demo import fill_with_demo
from app.settings import Settings
from app.store.database import Store
from app.store.migrate import migrate
from app.store.state import settle_scale
from tests.postgres import Cluster, find_binaries, free_port
from tests.servers import Client, Process, Server, eventually, serving_in_thread


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the endurance tests at full length")


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session", autouse=True)
def _ignore_the_developers_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PREDILECT_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _threads_as_in_training():
    limit_threads(None)


@pytest.fixture(scope="session", autouse=True)
def _warm_children():
    """Spares servers in threads two seconds of imports for each job. Launched ones spawn theirs."""
    multiprocessing.set_forkserver_preload(["tests.warm"])
    child.START_METHOD = "forkserver"


@pytest.fixture(scope="session")
def missing():
    """Skips a test that needs a program which is not installed. In CI that is a failure."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def postgres(missing):
    if not find_binaries():
        missing("Postgres is not installed: there is no initdb")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/predilect.db"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, sqlite_url):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return sqlite_url
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def module_stack():
    with ExitStack() as stack:
        yield stack


def open_store(stack, url):
    store = Store(url)
    stack.callback(store.close)
    migrate(store, create=True)
    return store


@pytest.fixture
def store(stack, database_url):
    return open_store(stack, database_url)


def start_app(stack, url, **settings):
    settings = Settings(_env_file=None, database_url=url, **{"auto_train": False} | settings)
    settle_scale(open_store(stack, url), settings.declared_scale)
    return stack.enter_context(serving_in_thread(create_app(settings)))


@pytest.fixture
def serve(stack, sqlite_url):
    """Starts a server in a thread, and gives its client. It trains only when asked."""
    return lambda url=sqlite_url, **settings: start_app(stack, url, **settings)


@pytest.fixture
def client(serve, database_url):
    """A server on an empty database of each kind."""
    return serve(database_url)


@pytest.fixture(scope="session")
def demo_file(tmp_path_factory):
    """A SQLite database of the demo data with one trained version, which is only ever copied."""
    folder = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ  # their folders have one parent, and share it
    path = (folder.parent if is_worker else folder) / "demo.db"
    with FileLock(path.with_name("demo.lock")), ExitStack() as stack:
        if fill_with_demo(open_store(stack, f"sqlite:///{path}")):
            start_app(stack, f"sqlite:///{path}").train()
    return path


def copy_database(source, folder):
    path = folder / "predilect.db"
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(path)) as new:
        old.backup(new)
    return f"sqlite:///{path}"


@pytest.fixture
def demo_url(demo_file, tmp_path):
    """A test's own copy of the trained demo, where `serve` and `launch` look by default."""
    return copy_database(demo_file, tmp_path)


@pytest.fixture(scope="session")
def demo(demo_file, tmp_path_factory):
    """A server on the trained demo. It is shared, so tests add only users of their own."""
    with ExitStack() as stack:
        yield start_app(stack, copy_database(demo_file, tmp_path_factory.mktemp("shared")))


@pytest.fixture
def launch(stack, tmp_path):
    """Starts a command as a process, with default settings but for those given."""

    def launch(command, *arguments, **settings):
        if command == "serve":
            return stack.enter_context(Server(*arguments, cwd=tmp_path, **settings))
        return stack.enter_context(Process(command, *arguments, cwd=tmp_path, **settings))

    return launch


@pytest.fixture
def nginx(stack, tmp_path, missing):
    """Starts nginx in front of a server, as the manual says to, and gives a client for `/reco`."""
    command = shutil.which("nginx") or missing("nginx is not installed")
    manual = (Path(__file__).parents[1] / "docs/operations.md").read_text()
    [recipe] = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)

    def start(server, location=recipe):
        port, config = free_port(), tmp_path / "nginx.conf"
        location = location.replace(":8000", f":{server.base_url.port}")
        folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{name}_temp_path {tmp_path}/{name};" for name in folders)
        config.write_text(
            f"daemon off; master_process off; pid {config}.pid; events {{}} http {{ {temporary}"
            f"access_log off; server {{ listen 127.0.0.1:{port}; {location} }} }}"
        )
        stack.enter_context(Process("-e", "stderr", "-c", config, cwd=tmp_path, command=command))
        client = stack.enter_context(Client(port))
        client.base_url = f"http://127.0.0.1:{port}/reco"
        eventually(client.is_ready, 10)
        return client

    return start
