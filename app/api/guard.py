"""Who may call: keys where there are any, and otherwise only local pages and programs."""

import hmac
from typing import Literal

from starlette.types import Scope

from app.data.errors import Forbidden, Unauthorized
from app.settings import Settings

Right = Literal["everything", "read"] | None

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "[::1]"})
_FORWARDING_HEADERS = frozenset(
    b"forwarded via x-real-ip x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-port "
    b"x-forwarded-prefix x-forwarded-server cf-connecting-ip true-client-ip".split()
)


def is_proxied(scope: Scope, headers: dict[bytes, bytes]) -> bool:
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


def check_caller(headers: dict[bytes, bytes], hosts: frozenset[str]) -> None:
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
