"""How each of our processes is set up: Python's garbage collector, and the log."""

import atexit
import gc
import json
import logging
from contextvars import ContextVar

from app.data.fields import format_time


def collect_less_often() -> None:
    """By default it walks Numba's many objects over and over, and stalls large requests."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def stop_collecting_what_is_loaded() -> None:
    """What a server has loaded by the time it is ready stays, so no collection need look at it."""
    gc.freeze()


# Log lines carry the id of their request, and never that of a user.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request = f" [{id}]" if (id := request_id.get()) else ""
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{when} {record.levelname:7} {record.message}{request}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(round(record.created * 1000)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
            "error": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("app").setLevel(logging.INFO)
