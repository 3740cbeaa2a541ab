"""Failures that a user can act on. The API and the commands show them without a traceback."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MAX_PROBLEMS = 20


class Problem(NamedTuple):
    location: str
    message: str


class Fix(NamedTuple):
    """A way on: set `option` to one of the `choices`, along with the options in `also`.

    An option in capitals is a setting.
    """

    option: str
    choices: Sequence[str]
    also: Mapping[str, str] = {}

    def __str__(self) -> str:
        """The first choice, as it is typed."""
        options = {**self.also, self.option: self.choices[0]}
        flags = [_flag(name, value) for name, value in options.items() if name.islower()]
        settings = [f"{name}={value}" for name, value in options.items() if name.isupper()]
        return " and ".join(filter(None, [" ".join(flags), *settings]))


def _flag(name: str, value: str) -> str:
    flag = name.replace("_", "-")
    return {"true": f"--{flag}", "false": f"--no-{flag}"}.get(
        value, f"--{flag} {shlex.quote(value)}"
    )


class PredilectError(Exception):
    """`detail` says what to do; `problems` say where. `fixes` are the options that it proposes."""

    status = 500
    code = "internal_error"

    def __init__(
        self, detail: str, problems: Sequence[Problem] = (), fixes: Sequence[Fix] = ()
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.problems = list(problems[:MAX_PROBLEMS])
        self.fixes = list(fixes)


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
