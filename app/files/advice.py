"""Refusals that say how to go on: in words, and as `Fix`es that a program can offer."""

from collections.abc import Sequence
from typing import NamedTuple

from app.data.errors import Fix, InvalidInput, Problem


class Advice(NamedTuple):
    text: str
    fixes: Sequence[Fix] = ()


def advise(text: str, *fixes: Fix) -> Advice:
    """Each `{}` in the text becomes a fix as it is typed. So the text holds nothing from a file."""
    return Advice(text.format(*fixes), fixes)


def joined(advice: Sequence[Advice]) -> Advice:
    """Without repeats."""
    fixes = {str(fix): fix for one in advice for fix in one.fixes}
    return Advice(" ".join(dict.fromkeys(one.text for one in advice)), [*fixes.values()])


def refusal(cause: str, *advice: Advice, problems: Sequence[Problem] = ()) -> InvalidInput:
    text, fixes = joined(advice)
    return InvalidInput(f"{cause} {text}".strip(), problems, fixes)
