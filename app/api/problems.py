"""Every error as RFC 9457 `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus

import orjson
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.data.errors import MAX_PROBLEMS, InvalidInput, PredilectError, Problem

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "2"},
}
_ADVICE = {
    404: "There is no such route. /docs lists them; an id in a path must be percent-encoded.",
    405: "This route does not take that method. /docs lists those that it does.",
}
_MAX_ERRORS = 100_000  # listing more would itself take too long
# Pydantic puts these labels of fields.py's unions into an error's location, where they would only
# confuse. When the shortcut for plain ids fails, the full check gives the cause.
SHORTCUT = "(shortcut)"
_LABELS = ("(object)", "(array)", "(id)", "[key]")


class ErrorEntry(BaseModel):
    location: str
    message: str


class FixEntry(BaseModel):
    """Send the file again with `option` set to one of the `choices`, and with those in `also`."""

    option: str
    choices: list[str]
    also: dict[str, str]


class ProblemDetails(BaseModel):
    status: int
    title: str
    detail: str
    code: str
    errors: list[ErrorEntry]
    fixes: list[FixEntry] = []


def problem_reply(error: PredilectError, headers: Mapping[str, str] | None = None) -> Response:
    body = {
        "status": error.status,
        "title": HTTPStatus(error.status).phrase,
        "detail": error.detail,
        "code": error.code,
        "errors": [problem._asdict() for problem in error.problems],
    }
    if error.fixes:
        body["fixes"] = [fix._asdict() for fix in error.fixes]
    headers = headers or _HEADERS.get(error.status)
    return Response(orjson.dumps(body), error.status, headers, MEDIA_TYPE)


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        ours = PredilectError(_ADVICE.get(error.status_code, error.detail))
        ours.status, ours.code = error.status_code, HTTPStatus(error.status_code).name.lower()
        return problem_reply(ours, error.headers)
    assert isinstance(error, PredilectError)
    return problem_reply(error)


def invalid(place: str, error: ValidationError) -> InvalidInput:
    """Gives locations and causes only. The input itself may be huge, or not valid JSON."""
    if error.error_count() > _MAX_ERRORS:
        return InvalidInput(f"Nothing in the {place} fits this route. /docs shows what it takes.")
    entries = error.errors(include_url=False, include_input=False, include_context=False)
    entries = [entry for entry in entries if SHORTCUT not in entry["loc"]] or entries
    problems = [
        Problem(
            ".".join([place, *(str(part)[:60] for part in entry["loc"] if part not in _LABELS)]),
            "is not known here; /docs lists what is"
            if entry["type"] == "extra_forbidden"
            else entry["msg"].removeprefix("Value error, "),
        )
        for entry in entries[:MAX_PROBLEMS]
    ]
    others = f", and {len(entries) - 1} more" if len(entries) > 1 else ""
    location, message = problems[0]
    return InvalidInput(f"Correct {location} ({message}){others}. Nothing was changed.", problems)
