"""Failures that a user can act on. The API and the commands show them without a traceback."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_PROBLEMS = 20


class Problem(NamedTuple):
    location: str
    message: str


class PredilectError(Exception):
    """`detail` says what to do; `problems` say where."""

    status = 500
    code = "internal_error"

    def __init__(self, detail: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.problems = list(problems[:MAX_PROBLEMS])


class Unauthorized(PredilectError):
    status, code = 401, "unauthorized"


class Forbidden(PredilectError):
    status, code = 403, "forbidden"


class NotFound(PredilectError):
    status, code = 404, "not_found"


class NoData(PredilectError):
    status, code = 409, "no_data"

    def __init__(
        self, detail: str = "There is no data. Post ratings or events, or import a file, first."
    ) -> None:
        super().__init__(detail)


class TimedOut(PredilectError):
    status, code = 408, "timed_out"


class TooLarge(PredilectError):
    status, code = 413, "too_large"


class WrongContentType(PredilectError):
    status, code = 415, "wrong_content_type"


class InvalidInput(PredilectError):
    status, code = 422, "invalid_input"


class TrainingFailed(PredilectError):
    status, code = 500, "training_failed"


class BadSnapshot(PredilectError):
    status, code = 409, "bad_snapshot"


class Unavailable(PredilectError):
    status, code = 503, "unavailable"
