"""What happens around every request: its id, who may call, metrics and the access log."""

import errno
import hmac
import itertools
import logging
import re
import secrets
import time
from functools import cache
from typing import Literal

from prometheus_client import Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem_reply
from app.data.errors import Forbidden, NotFound, PredilectError, Unauthorized, Unavailable
from app.service import metrics
from app.service.process import request_id
from app.settings import Settings

log = logging.getLogger(__name__)

_is_plain_id = re.compile(rb"[\w.-]{1,64}").fullmatch
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
_PROBES = ("/health", "/ready")
Right = Literal["everything", "read"] | None  # what a route needs of a key

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "[::1]"})
_FORWARDING_HEADERS = frozenset(
    b"forwarded via x-real-ip x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-port "
    b"x-forwarded-prefix x-forwarded-server cf-connecting-ip true-client-ip".split()
)


def _is_proxied(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """With no other setting than `proxy_pass`, nginx adds no header, but speaks HTTP/1.0."""
    is_plain_nginx = scope["http_version"] == "1.0" and headers.get(b"connection") == b"close"
    return is_plain_nginx or not _FORWARDING_HEADERS.isdisjoint(headers)


def check_key(scope: Scope, settings: Settings, needed: Right) -> None:
    if not settings.has_keys:
        return
    headers = dict(scope["headers"])
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    key = headers.get(b"x-api-key") or (token.strip() if scheme.lower() == b"bearer" else b"")
    if _is_among(key, settings.api_keys):
        return
    if not _is_among(key, settings.read_keys):
        raise Unauthorized(
            "Send one of PREDILECT_API_KEYS or PREDILECT_READ_KEYS, "
            "as X-API-Key or as Authorization: Bearer."
        )
    if needed != "read":
        raise Forbidden("This key may only read. This route needs one of PREDILECT_API_KEYS.")


def _is_among(key: bytes, keys: tuple[str, ...]) -> bool:
    return sum(hmac.compare_digest(key, candidate.encode()) for candidate in keys) > 0


def _check_host_and_origin(headers: dict[bytes, bytes], hosts: frozenset[str]) -> None:
    """Without keys, this keeps a foreign web page from using its visitor's browser to call us."""
    address = headers.get(b"host", b"").decode("latin-1").lower()
    name = address if address.endswith("]") else address.rsplit(":", 1)[0]
    if name not in hosts and address not in hosts:
        raise Forbidden(
            "Without keys, only local Host names are answered. "
            "Add this one to PREDILECT_ALLOWED_HOSTS, or set PREDILECT_API_KEYS."
        )
    origin = headers.get(b"origin")
    if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != address:
        raise Forbidden(
            "Without keys, pages of another origin are refused. "
            "Call from your own server, or set PREDILECT_API_KEYS."
        )


class Middleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._access_log = settings.access_log
        allowed = {host.lower() for host in settings.allowed_hosts}
        self._hosts = None if settings.has_keys else LOCAL_HOSTS | allowed
        self._is_guarded = settings.has_keys or settings.allow_keyless
        self._root_path = settings.root_path.rstrip("/")
        self._ids = map(f"{secrets.token_hex(4)}-{{:x}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        id = given.decode() if given and _is_plain_id(given) else next(self._ids)
        request_id.set(id)
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", id.encode())]
            await send(message)

        # Routed undecoded, or the id "a/b" would be two segments. Each route decodes its own.
        scope["path"] = scope["raw_path"].decode(errors="replace")
        try:
            self._admit(scope, headers)
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            if status:
                raise
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                error = Unavailable("The disk is full. Make room, then try again.")
            elif not isinstance(error, PredilectError):
                log.exception("A request failed")
                error = PredilectError(f"Something went wrong. The log has it as request {id}.")
            await problem_reply(error)(scope, receive, send_with_id)
        finally:
            self._record(scope, status, time.perf_counter() - began)

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Takes the root path off, and refuses callers that the settings do not allow for."""
        path = scope["path"]
        if self._root_path and path.startswith(f"{self._root_path}/"):
            scope["root_path"] = self._root_path
            path = path.removeprefix(self._root_path)
        if path in _PROBES:  # they tell nothing, and load balancers send any Host
            return
        if _is_proxied(scope, headers):
            if not self._is_guarded:
                raise Forbidden(
                    "Without keys, requests through a proxy are refused. Set PREDILECT_API_KEYS, "
                    "or PREDILECT_ALLOW_KEYLESS=true if the proxy guards this server."
                )
            if self._root_path and path == scope["path"]:
                raise NotFound(
                    f"The proxy must pass the path on unchanged, {self._root_path} included, or "
                    "it may change ids. In nginx, end proxy_pass with $request_uri, not with /."
                )
        if self._hosts:
            _check_host_and_origin(headers, self._hosts)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        route = getattr(scope.get("route"), "path", "other")  # the template, which holds no ids
        _timer(method, route, status).observe(seconds)
        if self._access_log:
            fields = {"method": method, "route": route, "status": status, "seconds": seconds}
            log.info(
                "%s %s %d %.1f ms", method, route, status, seconds * 1000, extra={"fields": fields}
            )


@cache
def _timer(method: str, route: str, status: int) -> Histogram:
    return metrics.REQUEST_SECONDS.labels(method, route, status)
