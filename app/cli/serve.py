"""The commands that keep running: `serve` and `worker`."""

import os
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from app.cli.shared import open_store, run_until_stopped
from app.data.errors import InvalidInput
from app.data.progress import quiet

if TYPE_CHECKING:
    from app.settings import Settings
    from app.store.database import Store

_SHUTDOWN_SECONDS = 25


def serve(
    host: Annotated[str, Option(help="Beyond loopback it needs keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    demo: Annotated[
        bool, Option("--demo", help="Fill an empty database with made-up data.")
    ] = False,
) -> None:
    """Serve the API and the dashboard, and retrain in the background."""
    import logging
    import tempfile

    import uvicorn

    from app.service.logs import start_logging
    from app.settings import load_settings

    settings = load_settings()
    _check_exposure(host, settings)
    _check_port(host, port)
    if settings.model_params:
        settings.rating_model()
    start_logging(settings.log_format)
    log = logging.getLogger(__name__)
    store = open_store(settings, create=True, report=log.info)
    if demo:
        _prepare_demo(store, settings)
    store.close()

    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="predilect-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        log.info("Starting on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        uvicorn.run(
            "app.api.application:app_for_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=None,
            access_log=False,  # its lines would hold users' ids
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,  # longer than most clients and proxies keep an idle connection
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=60,
        )


def worker() -> None:
    """Do all the training, apart from the servers. They take over again when it stops."""
    import logging

    from app.service.access import Access
    from app.service.logs import start_logging
    from app.service.trainer import Trainer
    from app.settings import load_settings
    from app.store.lease import working

    settings = load_settings()
    settings.rating_model()
    start_logging(settings.log_format)
    store = open_store(settings, create=True, report=logging.getLogger(__name__).info)
    with working(store):
        run_until_stopped(Trainer(Access(store), settings).keep_training(as_worker=True))


def _prepare_demo(store: "Store", settings: "Settings") -> None:
    """With a model too, so that the very first request gets a personal answer."""
    from app.service.access import Access
    from app.service.demo import fill_with_demo
    from app.service.trainer import Trainer

    is_new = fill_with_demo(store)
    if is_new and not run_until_stopped(Trainer(Access(store), settings).train_now(quiet)):
        raise Exit(1)


def _check_port(host: str, port: int) -> None:
    import socket

    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise InvalidInput(f"Cannot listen: {error.strerror}. Try another --port.") from None


def _check_exposure(host: str, settings: "Settings") -> None:
    from ipaddress import ip_address

    is_loopback = host == "localhost"
    with suppress(ValueError):
        is_loopback = ip_address(host).is_loopback
    if not (is_loopback or settings.has_keys or settings.allow_keyless):
        raise InvalidInput(
            f"On {host}, anyone who can reach the port could read and change your data. Set "
            "PREDILECT_API_KEYS, or PREDILECT_ALLOW_KEYLESS=true if something else guards it."
        )
