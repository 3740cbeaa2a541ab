"""The `serve` command."""

import logging
import os
import socket
import tempfile
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import Annotated

import uvicorn
from typer import Option

from app.cli.shared import open_store
from app.data.errors import InvalidInput
from app.service.process import start_logging
from app.settings import Settings, load_settings
lazy from app.cli.train import prepare_demo  # which loads Numba, as this process need not

_SHUTDOWN_SECONDS = 25  # within the 30 that Kubernetes and our compose file allow


def serve(
    host: Annotated[str, Option(help="Beyond loopback it needs keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Server processes.")] = 1,
    demo: Annotated[
        bool, Option("--demo", help="Fill an empty database with made-up data.")
    ] = False,
) -> None:
    settings = load_settings()
    _check_exposure(host, settings)
    _check_port(host, port)
    if settings.model_params:
        settings.rating_model()
    start_logging(settings.log_format)
    log = logging.getLogger(__name__)
    store = open_store(settings, create=True, report=log.info)
    if demo:
        prepare_demo(store, settings)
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


def _check_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InvalidInput(f"Cannot listen: {error.strerror}. Try another --port.") from None


def _check_exposure(host: str, settings: Settings) -> None:
    is_loopback = host == "localhost"
    with suppress(ValueError):
        is_loopback = ip_address(host).is_loopback
    if not (is_loopback or settings.has_keys or settings.allow_keyless):
        raise InvalidInput(
            f"On {host}, anyone who can reach the port could read and change your data. Set "
            "PREDILECT_API_KEYS, or PREDILECT_ALLOW_KEYLESS=true if something else guards it."
        )
