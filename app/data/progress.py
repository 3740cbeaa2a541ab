"""How long jobs say how far they are."""

from collections.abc import Callable

# Called with the stage's name and the share of it that is done, from 0 to 1.
Progress = Callable[[str, float], None]


def quiet(stage: str, done: float) -> None:
    """Reports nothing."""
