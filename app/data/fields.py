"""What an id, a title, a tag and a timestamp may be, in JSON, paths and files alike."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

MAX_ID_BYTES = 255
MAX_NAME_LENGTH = 64  # of a property or a placement
MAX_TITLE_LENGTH = 1000
MAX_DESCRIPTION_LENGTH = 20_000
MAX_TAGS = 100
CONTROL_CHARACTERS = r"[\x00-\x1f\x7f-\x9f]"

# As seconds this is the year 5138, and as milliseconds 1973, so the two never overlap in practice.
MILLISECONDS_FROM = 10**11
# A whole number in this range that spells a date, like 20240125, is that date. As seconds it
# would lie in August 1970.
COMPACT_DATES = 1970_01_01, 2099_12_31
MAX_AHEAD_MS = 86_400_000  # a day, which allows for a client in the wrong time zone

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
LAST_MS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND
_has_control_character = re.compile(CONTROL_CHARACTERS).search
_is_number = re.compile(r"-?\d+(\.\d+)?", re.ASCII).fullmatch


def parse_tag(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError("must be a string")
    if not 0 < len(text.encode()) <= MAX_ID_BYTES:
        raise ValueError(f"must be 1 to {MAX_ID_BYTES} bytes long")
    if _has_control_character(text):
        raise ValueError("must not hold control characters")
    return text


def parse_short_name(name: object) -> str:
    if len(text := parse_tag(name)) > MAX_NAME_LENGTH:
        raise ValueError(f"must be at most {MAX_NAME_LENGTH} characters long")
    return text


def parse_id(value: object) -> str:
    if type(value) is not str and type(value) is not int:
        raise ValueError("must be a string or an integer")
    if value in (".", ".."):
        raise ValueError("must not be '.' or '..', which cannot stand in a URL")
    return parse_tag(str(value))


def parse_text(text: object, max_length: int) -> str:
    if not isinstance(text, str):
        raise ValueError("must be a string")
    if len(text) > max_length:
        raise ValueError(f"must be at most {max_length} characters long")
    if b"\0" in text.encode():
        raise ValueError("must not hold a NUL character")
    return text


def parse_time(value: object) -> int:
    """Unix milliseconds, from Unix seconds or milliseconds or ISO 8601 (UTC without a zone)."""
    if isinstance(value, str) and _is_number(value):
        value = float(value)
    if isinstance(value, int | float) and COMPACT_DATES[0] <= value <= COMPACT_DATES[1]:
        with suppress(ValueError):
            value = datetime.strptime(str(float(value)), "%Y%m%d.0").isoformat()
    if type(value) is int or type(value) is float:
        milliseconds = value if value >= MILLISECONDS_FROM else value * 1000
    else:
        try:
            moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        except TypeError, ValueError:
            raise ValueError("must be Unix seconds or milliseconds, or ISO 8601") from None
        milliseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND
    if not 0 <= milliseconds <= LAST_MS:
        raise ValueError("must lie between the years 1970 and 9999")
    return round(milliseconds)


def parse_past_time(value: object) -> int:
    milliseconds = parse_time(value)
    if milliseconds > now_ms() + MAX_AHEAD_MS:
        raise ValueError("must not be more than a day ahead")
    return milliseconds


def format_time(milliseconds: int) -> str:
    moment = _EPOCH + milliseconds * _MILLISECOND
    precision = "milliseconds" if milliseconds % 1000 else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
